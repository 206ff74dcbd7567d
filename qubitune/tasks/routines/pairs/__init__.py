"""What the tasks of a coupling share."""
