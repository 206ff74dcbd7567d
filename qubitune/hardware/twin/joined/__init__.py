"""What the other qubits of an aligned program do to one."""
