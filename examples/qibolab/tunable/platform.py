"""Two coupled, flux-tunable transmons of three levels. They are tuned up, and have no CZ.

Their frequencies are low and their pulses short, since the emulator follows every cycle.
"""

from qibolab import AcquisitionChannel, ConfigKinds, DcChannel, Hardware, IqChannel, Qubit
from qibolab.instruments.emulator import (
    DriveEmulatorConfig,
    EmulatorController,
    FluxEmulatorConfig,
    HamiltonianConfig,
)

ConfigKinds.extend([HamiltonianConfig, DriveEmulatorConfig, FluxEmulatorConfig])


def create() -> Hardware:
    qubits = {name: Qubit.default(name) for name in (0, 1)}
    channels = {}
    for qubit in qubits.values():
        channels[qubit.drive] = IqChannel()
        channels[qubit.probe] = IqChannel()
        channels[qubit.acquisition] = AcquisitionChannel(probe=qubit.probe)
        channels[qubit.flux] = DcChannel()
    emulator = EmulatorController(address="", channels=channels)
    return Hardware(instruments={"emulator": emulator}, qubits=qubits)
