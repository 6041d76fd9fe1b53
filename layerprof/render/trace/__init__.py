"""The pictures and the text summary of a stored memory trace."""
