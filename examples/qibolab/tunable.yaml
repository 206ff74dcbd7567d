# Two flux-tunable transmons on Qibolab's emulator. The platform has no CZ, and so names no pair.
id: tunable
backend:
  name: qibolab
  options: {folder: tunable}
couplings: [[0, 1]]
flux_range: [-0.5, 0.5]
