"""What the tasks of tunable qubits share."""
