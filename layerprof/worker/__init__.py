"""A worker process, its protocol and its catalog."""
