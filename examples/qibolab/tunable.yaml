# Two flux-tunable transmons on Qibolab's emulator. The platform has no CZ, and so names no pair.
id: tunable
backend:
  name: qibolab
  options: {folder: tunable}
couplings: [[0, 1]]
flux_range: [-0.5, 0.5]
# In us, and on the short side: it keeps the trains of gates short, and each ns is slow to emulate.
design: {t2_star: 0.8}
