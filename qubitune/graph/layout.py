"""Where qubits are on a map."""

import math

from qubitune.model.chip import Chip
from qubitune.model.wiring import by_mux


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
