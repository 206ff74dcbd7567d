"""Import from, and apply to, the files of a platform."""
