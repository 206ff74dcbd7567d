"""Two uncoupled qubits. Their lifetimes are short, since emulating a microsecond takes seconds."""

from qibolab import AcquisitionChannel, ConfigKinds, Hardware, IqChannel, Qubit
from qibolab.instruments.emulator import DriveEmulatorConfig, EmulatorController, HamiltonianConfig

ConfigKinds.extend([HamiltonianConfig, DriveEmulatorConfig])


def create() -> Hardware:
    qubits = {name: Qubit.default(name, ["drive", "probe", "acquisition"]) for name in (0, 1)}
    channels = {}
    for qubit in qubits.values():
        channels[qubit.drive] = IqChannel()
        channels[qubit.probe] = IqChannel()
        channels[qubit.acquisition] = AcquisitionChannel(probe=qubit.probe)
    emulator = EmulatorController(address="", channels=channels)
    return Hardware(instruments={"emulator": emulator}, qubits=qubits)
