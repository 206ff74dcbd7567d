"""What a pulse's edges do to the states that the gate should leave alone.

Each edge swaps a little between 01 and 10, and moves a little of 11 to the lower qubit's level 2.
Slow ramps make that small, and at some lengths the edges cancel each other.
"""

import math

import numpy as np

from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex
from qubitune.tasks.routines.cz import model as m
from qubitune.tasks.routines.cz.resonance import Resonance

_DRAWS = 8
# A real line's edges are not where the model has them, so edges that only just cancel will not.
_LAGS_NS, _RAMPS_RAD = np.tile([[0.45, -0.45, 0.45, -0.45], [0.3, 0.3, -0.3, -0.3]], 2)


def bystander_error(resonance: Resonance, belief: m.Belief, pulses: m.Lobes) -> Array:
    """What they add to the average error of each pulse, as a mean over what is not known."""
    u = m.Unknowns.of(belief.draws(_DRAWS)[:, None, :])
    u = u._replace(lag_ns=u.lag_ns + _LAGS_NS[:, None], ramps_rad=u.ramps_rad + _RAMPS_RAD[:, None])
    sample_ns = resonance.pair.context.capabilities.sample_period_ns
    detunings_ghz, widths_ns, edge_rad = m.slices(u, pulses, sample_ns)
    lower = resonance.anharmonicity_ghz(resonance.lower)
    lower_ghz = lower.value + lower.error * np.linspace(-1.5, 1.5, _DRAWS)[:, None]
    higher_ghz = u.idle_ghz - resonance.apart_ghz

    def energies(detuning_ghz: Array) -> Array:
        """Of 11, the higher qubit's level 2, the lower's, and then 01 and 10."""
        matrix = np.zeros((*detuning_ghz.shape, 5, 5))
        matrix[..., 1, 1] = detuning_ghz
        matrix[..., 2, 2] = higher_ghz + lower_ghz - detuning_ghz
        # Far from the other three, with which they do not mix, so that no level is degenerate.
        matrix[..., 3, 3], matrix[..., 4, 4] = 10.0, 10.0 + detuning_ghz - higher_ghz
        matrix[..., 0, 1:3] = u.rate_ghz[..., None] / 2
        matrix[..., 3, 4] = u.rate_ghz / math.sqrt(8)
        return matrix + np.triu(matrix, 1).mT

    at_rest = np.linalg.eigh(energies(u.idle_ghz))[1]
    at_rest = np.take_along_axis(at_rest, np.abs(at_rest).argmax(axis=-1)[..., None, :], axis=-1)
    edge = np.exp(-1j * np.multiply.outer(edge_rad, [0, 1, -1, 0, 1]))
    half: Complex = at_rest * edge[..., None, :]
    levels, states = np.linalg.eigh(energies(detunings_ghz))
    turned = states * np.exp(-2j * np.pi * levels * widths_ns[..., None])[..., None, :]
    for each in (turned @ states.mT).swapaxes(0, 1):
        half = each @ half
    first, second = half.mT @ half
    moved = np.abs(second @ first) ** 2
    errors = m.LEAK_WEIGHT * moved[..., 2, 0] + m.SWAP_WEIGHT * moved[..., 4, 3]
    return np.asarray(errors.mean(axis=0))
