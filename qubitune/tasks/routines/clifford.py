"""The 24 one-qubit Cliffords, each as virtual Z turns and at most two X90 pulses."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Play, ShiftPhase, Step

Indices = NDArray[np.int64]

# Quarter turns of the Bloch sphere. Adding to the phase of later pulses turns the qubit back.
_X90 = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_SHIFT = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])


class CliffordGroup(NamedTuple):
    shifts: tuple[tuple[int, ...], ...]
    """For each Clifford, the quarter turns of phase before, between and after its pulses."""
    then: Indices
    """`then[a, b]` is the Clifford equal to a followed by b. The identity is 0."""
    x90: int
    x180: int

    def blocks(self, pulse: Play) -> tuple[tuple[Step, ...], ...]:
        def block(shifts: tuple[int, ...]) -> tuple[Step, ...]:
            steps: list[Step] = []
            for quarters in shifts:
                steps += [ShiftPhase(quarters * np.pi / 2), pulse] if quarters else [pulse]
            return tuple(steps[:-1])

        return tuple(map(block, self.shifts))

    def draw(self, length: int, rng: np.random.Generator) -> Indices:
        """Random Cliffords in random order, with each number of pulses in its share of the group.
        So they have `length` pulses in all, and every draw takes the same time."""
        pulses = np.array([len(shifts) - 1 for shifts in self.shifts])
        rare = round(length * np.mean(pulses == 0))
        drawn = [
            rng.choice(np.flatnonzero(pulses == each), size=count)
            for each, count in enumerate((rare, length - 2 * rare, rare))
        ]
        return rng.permutation(np.concatenate(drawn))

    def undoing(self, sequence: Indices) -> int:
        """The Clifford that brings the sequence back to the identity."""
        left = np.append(sequence, 0)
        while len(left) > 1:
            left = np.append(left, 0) if len(left) % 2 else left
            left = self.then[left[0::2], left[1::2]]
        return int(np.argmin(self.then[left[0]]))


@cache
def clifford_group() -> CliffordGroup:
    found: dict[bytes, tuple[tuple[int, ...], Indices]] = {}
    for pulses in range(3):
        for shifts in product(range(4), repeat=pulses + 1):
            turn = np.linalg.matrix_power(_SHIFT, shifts[0])
            for quarters in shifts[1:]:
                turn = np.linalg.matrix_power(_SHIFT, quarters) @ _X90 @ turn
            found.setdefault(turn.tobytes(), (shifts, turn))
    index = {key: position for position, key in enumerate(found)}
    turns = [turn for _, turn in found.values()]
    return CliffordGroup(
        shifts=tuple(shifts for shifts, _ in found.values()),
        then=np.array([[index[(b @ a).tobytes()] for b in turns] for a in turns]),
        x90=index[_X90.tobytes()],
        x180=index[(_X90 @ _X90).tobytes()],
    )
