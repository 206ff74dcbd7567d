"""How numbers and anyone's words are shown."""
