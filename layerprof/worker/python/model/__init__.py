"""Runs a whole PyTorch model, and its variants, in a worker."""
