"""Which qubits share a readout line, a box or a coupling."""

from collections import defaultdict

from qubitune.model.chip import Chip


def by_mux(chip: Chip) -> dict[str, list[str]]:
    members = defaultdict(list)
    for target, qubit in chip.qubits.items():
        members[qubit.mux].append(target)
    return dict(members)


def by_box(chip: Chip) -> dict[str, list[str]]:
    members = defaultdict(list)
    for target, qubit in chip.qubits.items():
        for box in dict.fromkeys(qubit.boxes):
            members[box].append(target)
    return dict(members)


def mates_of(chip: Chip, qubit: str) -> list[str]:
    """The other qubits that share a readout line, a box or a coupling with it."""
    own, coupled = chip.qubits[qubit], chip.neighbours(qubit)
    return [
        name
        for name, other in chip.qubits.items()
        if name != qubit
        and (name in coupled or other.mux == own.mux or not set(own.boxes).isdisjoint(other.boxes))
    ]
