"""How often a resting qubit is excited."""
