"""Finds the layers of a PyTorch model. No other package in layerprof.plan imports PyTorch."""
