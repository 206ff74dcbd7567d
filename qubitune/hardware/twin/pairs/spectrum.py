"""The levels of two transmons with exchange coupling."""

import math

import numpy as np

from qubitune.hardware.twin.transmon import Transmon


def bare_frequencies_ghz(one: Transmon, other: Transmon, exchange_ghz: float) -> list[float]:
    """A transmon's own frequency is the line that is measured, which its neighbours have pushed.

    Two coupled lines are never closer than twice the exchange.
    """
    apart_ghz = one.frequency_ghz - other.frequency_ghz
    bare_apart_ghz = math.sqrt(max(apart_ghz**2 - 4 * exchange_ghz**2, 0.0))
    middle_ghz = (one.frequency_ghz + other.frequency_ghz) / 2
    return [middle_ghz + side * math.copysign(bare_apart_ghz, apart_ghz) for side in (0.5, -0.5)]


def static_zz_ghz(one: Transmon, other: Transmon, exchange_ghz: float) -> float:
    """How far either qubit moves when the other is excited."""
    first, second = bare_frequencies_ghz(one, other, exchange_ghz)
    # The states 11, 20 and 02, from the energy of 11.
    two_quanta = np.diag(
        [0, first - second + one.anharmonicity_ghz, second - first + other.anharmonicity_ghz]
    )
    two_quanta[0, 1:] = two_quanta[1:, 0] = math.sqrt(2) * exchange_ghz
    energies_ghz, states = np.linalg.eigh(two_quanta)
    return float(energies_ghz[np.argmax(np.abs(states[0]))])
