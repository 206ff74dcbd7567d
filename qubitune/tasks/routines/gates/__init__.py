"""Calibrates a gate from trains of its pulse."""
