"""The fits, beside their peers."""
