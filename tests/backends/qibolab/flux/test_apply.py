"""What an apply writes of a tunable chip, and what it refuses to write alone."""
