"""Which jobs conflict, which start next, and which play as one program."""
