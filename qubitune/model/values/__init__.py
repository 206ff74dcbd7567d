"""Stored values, what they depend on, and whether they can be relied on."""
