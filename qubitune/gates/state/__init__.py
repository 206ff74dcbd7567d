"""What the rules read: a session's state, its campaigns and its budget."""
