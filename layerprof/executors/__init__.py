"""Runs points in worker processes. Each kind of subject has its own Executor subclass."""
