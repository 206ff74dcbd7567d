"""Tunable qubits: their flux lines, and what a bias or a pulse does to them."""
