"""Laying sweeps out, also those that a person gives."""
