# Two simulated qubits on Qibolab's emulator. The platform's stored frequencies are 3 MHz off and
# its pulses 10 % off, one qubit each way.
id: emulator
backend:
  name: qibolab
  options:
    folder: emulator  # Or `platform: NAME`, for one in QIBOLAB_PLATFORMS.
qubits:
  0: {mux: line0, boxes: [box0]}
  1: {mux: line1, boxes: [box1]}
# A platform keeps no lifetimes. Without a guess in us, the first sweeps would be far longer.
design: {t1: 0.8, t2_echo: 0.8, t2_star: 0.8}
