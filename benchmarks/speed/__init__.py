"""hpejax beside PyTorch and NumPy."""
