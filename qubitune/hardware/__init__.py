"""The pulse program, the backend protocol and the twin."""
