"""How a twin drifts, and when that takes a qubit out of spec."""
