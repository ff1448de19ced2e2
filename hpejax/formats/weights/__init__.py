"""Others' trained weights and body models."""
