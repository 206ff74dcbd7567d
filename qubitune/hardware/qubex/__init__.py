"""The Qubex backend, for QuEL hardware. Only a device that connects needs Qubex itself."""
