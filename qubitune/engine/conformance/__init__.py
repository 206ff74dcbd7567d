"""Checks that a backend plays what a program says, on a qubit that is roughly calibrated."""
