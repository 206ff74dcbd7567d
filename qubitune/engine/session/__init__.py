"""Authorises, records and commits, for one grant."""
