"""Which ports of which boxes a simulated lab's qubits are on. A port is a box and a number."""

from collections import Counter
from typing import NamedTuple

from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.wiring import by_mux

# Of a QuEL-1, for the first and the second MUX that it serves. Only a B box drives two.
_DRIVE_PORTS = {"A": [(2, 4, 9, 11)], "B": [(1, 2, 3, 4), (8, 9, 10, 11)]}
_READOUT_PORTS = [(1, 0), (8, 7)]


class Mux(NamedTuple):
    drives: list
    read_out: tuple
    read_in: tuple
    qubits_ghz: tuple


class Wiring(NamedTuple):
    qubit_count: int
    """Of the whole lattice, wired or not."""
    muxes: dict

    @property
    def boxes(self):
        return sorted({box for m in self.muxes.values() for box, _ in (*m.drives, m.read_out)})

    @property
    def designs(self):
        return {
            str(4 * number + place): {
                "mux": number,
                "qubit_frequency": mux.qubits_ghz[place],
                "readout_frequency": (10.13, 10.21, 10.29, 10.37)[place],
                "control_amplitude": 0.05,
                "readout_amplitude": 0.1,
            }
            for number, mux in self.muxes.items()
            for place in range(4)
        }


def two_muxes(drive_ports=None):
    """MUX 3 is driven from one box and read by another. Two of its drive ports have one channel."""

    def mux(driver, reader, qubits_ghz):
        drives = [(driver, port) for port in drive_ports or _DRIVE_PORTS["A"][0]]
        return Mux(drives, (reader, 1), (reader, 0), qubits_ghz)

    first = mux("UNIT1A", "UNIT1A", (8.06, 8.96, 8.89, 7.99))
    return Wiring(16, {0: first, 3: mux("UNIT3B", "UNIT2A", (8.2, 9.1, 9.03, 8.13))})


def wiring_of(twin_name):
    """The boxes and the design of a built-in twin."""
    chip, muxes, driven, read = twin_chip(twin_name), {}, Counter(), Counter()
    for number, targets in by_mux(chip).items():
        boxes = chip.qubits[targets[0]].boxes
        driver, reader = boxes[0], boxes[-1]
        drives = [(driver, port) for port in _DRIVE_PORTS[driver[-1]][driven[driver]]]
        readout = [(reader, port) for port in _READOUT_PORTS[read[reader]]]
        driven[driver] += 1
        read[reader] += 1
        qubits_ghz = tuple(chip.design_of(target)["qubit_frequency"] for target in targets)
        muxes[int(number)] = Mux(drives, *readout, qubits_ghz)
    return Wiring(len(chip.qubits), muxes)
