"""Measuring routines that several tasks share."""
