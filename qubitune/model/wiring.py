"""Which qubits share a readout line, a box or a coupling."""

from collections import defaultdict
from collections.abc import Mapping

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
    mates = set(mates_by_tie(chip, qubit, by_mux(chip), by_box(chip)))
    return [name for name in chip.qubits if name in mates]


def mates_by_tie(
    chip: Chip, qubit: str, lines: Mapping[str, list[str]], boxes: Mapping[str, list[str]]
) -> list[str]:
    """The same from the members of each line and box, in the order: line, boxes, couplings."""
    own = chip.qubits[qubit]
    boxed = (mate for box in own.boxes for mate in boxes[box])
    mates = dict.fromkeys([*lines[own.mux], *boxed, *chip.neighbours(qubit)])
    return [mate for mate in mates if mate != qubit]
