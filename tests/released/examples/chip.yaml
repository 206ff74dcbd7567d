# Eight qubits in two rows, on two readout lines:   0 - 1 - 4 - 5
#                                                   2 - 3 - 6 - 7
id: example-8
backend: twin

design:
  anharmonicity: -0.33
  control_amplitude: 0.05
  readout_amplitude: 0.1

qubits:
  Q00: {mux: 0, boxes: [left], position: [0, 0], design: {qubit_frequency: 4.6, readout_frequency: 6.9}}
  Q01: {mux: 0, boxes: [left], position: [0, 1], design: {qubit_frequency: 5.3, readout_frequency: 6.98}}
  Q02: {mux: 0, boxes: [left], position: [1, 0], design: {qubit_frequency: 5.2, readout_frequency: 7.06}}
  Q03: {mux: 0, boxes: [left], position: [1, 1], design: {qubit_frequency: 4.5, readout_frequency: 7.14}}
  Q04: {mux: 1, boxes: [right], position: [0, 2], design: {qubit_frequency: 4.7, readout_frequency: 6.9}}
  Q05: {mux: 1, boxes: [right], position: [0, 3], design: {qubit_frequency: 5.4, readout_frequency: 6.98}}
  Q06: {mux: 1, boxes: [right], position: [1, 2], design: {qubit_frequency: 5.35, readout_frequency: 7.06}}
  Q07: {mux: 1, boxes: [right], position: [1, 3], design: {qubit_frequency: 4.65, readout_frequency: 7.14}}

couplings: [[0, 1], [1, 4], [4, 5], [2, 3], [3, 6], [6, 7], [0, 2], [1, 3], [4, 6], [5, 7]]

groups:
  top: 0,1,4,5
  bottom: 2,3,6,7
