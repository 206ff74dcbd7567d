"""The commands with which a person takes over."""
