"""What is checked before any action exists."""
