"""What the tasks that make a CZ share."""
