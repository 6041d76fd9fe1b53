"""Expands a config into its points. All invalid input is rejected here, before anything runs."""
