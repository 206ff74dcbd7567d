"""Commands that keep a chip in spec."""
