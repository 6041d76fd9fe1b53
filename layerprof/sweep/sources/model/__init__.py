"""Measures the layers and operators of a PyTorch model inside its real pass."""
