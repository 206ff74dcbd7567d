"""The Python interface to a state directory: running campaigns and reading their record."""
