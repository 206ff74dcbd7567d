"""Reading and drawing measured traces."""
