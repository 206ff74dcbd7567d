"""Where qubits are: on which readout line, at which box, and at which place on a map."""

import math
from collections import defaultdict

from qubitune.model.chip import Chip


def by_mux(chip: Chip) -> dict[str, list[str]]:
    members = defaultdict(list)
    for target, qubit in chip.qubits.items():
        members[qubit.mux].append(target)
    return dict(members)


def places_of(chip: Chip) -> dict[str, tuple[int, int]]:
    """Row and column from 0. Unless each qubit has a place of its own, MUXes are laid in rows."""
    given = {target: qubit.position for target, qubit in chip.qubits.items() if qubit.position}
    if len(set(given.values())) == len(chip.qubits):
        rows, columns = (
            {number: rank for rank, number in enumerate(sorted(set(axis)))}
            for axis in zip(*given.values(), strict=True)
        )
        return {target: (rows[row], columns[column]) for target, (row, column) in given.items()}
    muxes = list(by_mux(chip).values())
    side = math.ceil(math.sqrt(max(map(len, muxes))))
    across = math.ceil(math.sqrt(len(muxes)))
    return {
        target: (index // across * side + place // side, index % across * side + place % side)
        for index, members in enumerate(muxes)
        for place, target in enumerate(members)
    }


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
