"""Parsing and validation of TOML configs."""
