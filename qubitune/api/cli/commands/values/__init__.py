"""The commands that read, apply and copy stored values."""
