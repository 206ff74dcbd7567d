id: desk
backend: desk
qubits:
  0: {mux: a, boxes: [a], design: {qubit_frequency: 5.0}}
  1: {mux: b, boxes: [b], design: {qubit_frequency: 5.3}}
design: {control_amplitude: 0.1, readout_frequency: 7.0, readout_amplitude: 0.1}
