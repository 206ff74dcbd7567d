"""Measures a decay in rounds, until it is precise."""
