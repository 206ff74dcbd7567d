"""The Qibolab backend: Qblox, Quantum Machines, Keysight, RFSoC and the emulator."""
