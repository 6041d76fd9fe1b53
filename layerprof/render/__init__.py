"""Presentation of stored results and their analyses as text, tables, graphs and the report."""
