"""The tasks that run on a coupling, one folder each."""
