"""Two-qubit Clifford circuits from a gate, X90 and virtual Z, and what they make of each Pauli.

A circuit is a list of moves. Each move is a virtual Z of some quarter turns on either qubit, and
then either X90 on both (a layer) or the gate, which is a ZX90 or a CZ. Here the control
comes first.

A CZ's layer starts with a π pulse on the control. Virtual turns move only the axes of later pulses,
so they leave the phase of a swap, such as from 11 to 20, the same from gate to gate. Such errors
would then add up or cancel, by up to 70 %. A π pulse about a random axis gives them a random sign.
It does the same for an error of the conditional phase beside the layers' static ZZ.
"""

import heapq
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Align, Channel, Lookup, Port, ShiftPhase, Step
from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.pairs.gate import Gate

Indices = NDArray[np.int64]

SHIFTS = 16
"""Move `4 a + b` turns the control by a quarters and the target by b, and plays a layer."""
GATE = SHIFTS
"""Added to such a move, it plays the gate in place of the layer."""

_I, _X, _Z = np.eye(2, dtype=complex), np.array([[0j, 1], [1, 0]]), np.diag([1 + 0j, -1])
_Y = 1j * _X @ _Z
_PAULIS = np.array([np.kron(*two) for two in product((_I, _X, _Y, _Z), repeat=2)])
# A Pauli is its place in that list, plus this if it is negated.
_NEGATED = len(_PAULIS)
_ZI, _IZ = 12, 3
# In layers. An undoing plays no gate that it can do without.
_GATE_COST = 100
_GATES = {
    "ZX90": (np.eye(4) - 1j * np.kron(_Z, _X)) / np.sqrt(2),
    "CZ": np.diag([1, 1, 1, -1 + 0j]),
}


class Layer(NamedTuple):
    flips: tuple[tuple[Step, ...], tuple[Step, ...]]
    """A CZ's π pulse, about +X and about -X. Its error then has a random sign beside that of the
    X90 before it, in the reference too."""
    turns: tuple[Step, ...]
    duration_ns: float


class Circuit(NamedTuple):
    moves: Indices
    signs: Indices
    """What it should multiply ZI, IZ and ZZ by."""

    @property
    def gates(self) -> int:
        return int(np.sum(self.moves >= GATE))


def unitary(move: int, gate: str = "ZX90") -> NDArray[np.complex128]:
    def quarter_turn(pauli: NDArray[np.complex128]) -> NDArray[np.complex128]:
        return np.asarray((_I - 1j * pauli) / np.sqrt(2))

    # Adding to the phase of later pulses turns the qubit back.
    shifts = (np.linalg.matrix_power(quarter_turn(-_Z), n) for n in divmod(move % SHIFTS, 4))
    turns = np.kron(*shifts)
    if move >= GATE:
        return np.asarray(_GATES[gate] @ turns)
    flip = np.kron(_X if gate == "CZ" else _I, _I)
    return np.asarray(np.kron(quarter_turn(_X), quarter_turn(_X)) @ turns @ flip)


def random_circuit(length: int, gate: str, with_gate: bool, rng: np.random.Generator) -> Circuit:
    """So many random layers, each followed by the gate if asked, and the moves that undo them.

    The random turns on both sides of a layer make it a random Clifford on each qubit. It flips the
    sign of any Pauli as often as not, so that no coherent error builds up.
    """
    moves = rng.integers(SHIFTS, size=(length, 1 + with_gate))
    moves[:, 1:] += GATE
    table, played = _images(gate), moves.ravel().tolist()
    control, target = _ZI, _IZ
    for move in played:
        control, target = table[move][control], table[move][target]
    for move in _undoings(gate)[control % _NEGATED, target % _NEGATED]:
        control, target = table[move][control], table[move][target]
        played.append(move)
    first, second = (1 - 2 * (pauli // _NEGATED) for pauli in (control, target))
    return Circuit(np.array(played, dtype=np.int64), np.array([first, second, first * second]))


def virtual_z(gate: Gate | ZX90, control_rad: float, target_rad: float) -> tuple[Step, ...]:
    turns = [(control_rad, Channel(Port.DRIVE, gate.control))]
    turns += [(target_rad, channel) for channel in gate.target_channels]
    return tuple(ShiftPhase(*turn) for turn in turns if turn[0])


def lookup(gate: Gate, layer: Layer, circuits: Sequence[Circuit]) -> Lookup:
    shifts = [virtual_z(gate, *np.pi / 2 * np.array(divmod(n, 4))) for n in range(SHIFTS)]
    blocks = [
        (*layer.flips[n % 2], *shift, *layer.turns, Align()) for n, shift in enumerate(shifts)
    ]
    blocks += [(*shift, *gate.steps) for shift in shifts]
    return Lookup(tuple(blocks), tuple(circuit.moves for circuit in circuits))


@cache
def _images(gate: str) -> list[list[int]]:
    """By move and Pauli, the Pauli that it becomes."""
    table = []
    for turn in (unitary(move, gate) for move in range(GATE + SHIFTS)):
        overlaps = np.einsum("aij,bji->ab", turn @ _PAULIS @ turn.conj().T, _PAULIS).real
        images = np.abs(overlaps).argmax(axis=1) + _NEGATED * (overlaps.sum(axis=1) < 0)
        table.append([*images.tolist(), *(images ^ _NEGATED).tolist()])
    return table


@cache
def _undoings(gate: str) -> dict[tuple[int, int], tuple[int, ...]]:
    """The cheapest moves that bring two Paulis back to ZI and IZ, up to their signs."""
    sources = [
        np.argsort(np.array(images[:_NEGATED]) % _NEGATED).tolist() for images in _images(gate)
    ]
    found: dict[tuple[int, int], tuple[int, ...]] = {}
    queue: list[tuple[int, tuple[int, ...], int, int]] = [(0, (), _ZI, _IZ)]
    while queue:
        cost, moves, control, target = heapq.heappop(queue)
        if found.setdefault((control, target), moves) is moves:
            for move, source in enumerate(sources):
                more = 1 if move < GATE else _GATE_COST
                heapq.heappush(
                    queue, (cost + more, (move, *moves), source[control], source[target])
                )
    return found
