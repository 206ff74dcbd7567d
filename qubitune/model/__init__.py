"""Records and statuses that every layer shares."""
