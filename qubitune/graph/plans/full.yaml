# Each coupling starts as soon as both of its qubits have passed their tune-up.
name: full
groups:
  - {targets: all, plan: [tuneup, couplings]}
