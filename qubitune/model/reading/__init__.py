"""Turning untrusted input into plain data, within fixed limits."""
