"""Compiles users' source files, and reads the machine code and symbols of the binaries."""
