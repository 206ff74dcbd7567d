"""The records of a watch, which keeps a chip in spec."""
