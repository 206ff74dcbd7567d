"""What users call: Python and the command line."""
