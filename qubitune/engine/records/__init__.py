"""Writing and reading a session's record, and changing stored values by hand."""
