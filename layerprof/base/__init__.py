"""Utilities that every other package may use: errors, limits, units, files, locks and logging."""
