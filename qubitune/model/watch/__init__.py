"""Keeping a chip in spec."""
