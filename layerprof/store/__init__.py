"""The stored format and the data model of results: typed rows, formulas, reader and writer."""
