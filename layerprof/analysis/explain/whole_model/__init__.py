"""Analyzes a PyTorch model whose layers were measured inside its real pass."""
