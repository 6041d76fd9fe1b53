"""Measures points: checks, timing and counts. It writes to the store, and never analyzes it."""
