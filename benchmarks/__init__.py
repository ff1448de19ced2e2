"""Accuracy and speed, measured through the public commands."""
