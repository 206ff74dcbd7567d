"""Takes a target through its plans."""
