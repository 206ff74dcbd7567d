"""Taking the whole record elsewhere."""
