"""The bodies and errors that the server and its client share."""
