"""`measure`, which measures a call in the calling process."""
