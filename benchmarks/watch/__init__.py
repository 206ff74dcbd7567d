"""The watch, and its periodic baseline."""
