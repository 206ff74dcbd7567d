"""The client's half of the REST interface."""
