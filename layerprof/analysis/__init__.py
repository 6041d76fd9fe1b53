"""Analyses of stored results. They read only the store, and return data that `render` formats."""
