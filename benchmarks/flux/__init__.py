"""Tunable qubits and their CZ gates."""
