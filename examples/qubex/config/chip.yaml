demo16:
  name: A made-up chip of 16 qubits
  n_qubits: 16
  topology: {type: square_lattice, mux_size: 4}
