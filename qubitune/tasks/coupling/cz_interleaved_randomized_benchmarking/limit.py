"""A CZ's coherence limit. Off its sweet spot the pulsed qubit dephases much faster than its stored
T2 echo says, so an echo is played with trains of the gate in both halves."""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Repeat
from qubitune.tasks.routines.pairs.coherence_limit import coherence_limit
from qubitune.tasks.routines.pairs.gate import Gate, pulses_in
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pairs.rounds import measure_to
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Estimate

# The gates in each half. They tell errors from 1e-3 to 5e-2.
_HALVES = np.repeat([6, 24, 72], [4, 16, 12])
_SIGNS = np.tile([1, 1, -1, -1], len(_HALVES) // 4)
# Of a point. It gives the limit to about a tenth.
_SIGMA, _FIRST_SHOTS = 0.13, 70
# The gate's error for each unit of the echo's exponent. It is about twice an idle qubit's 0.4,
# since the state 11 spends half of the pulse with the pulsed qubit in level 2.
_ERROR_OF_DEPHASING = Estimate(0.75, 0.06)


def measure_limit(pair: Pair, gate: Gate) -> Generator[Program, Readings, Estimate | None]:
    """None without stored lifetimes, or without a signal."""
    pulsed, idle = gate.control, coherence_limit(pair, gate.duration_ns)
    if not (idle and (t2_ns := lifetime_ns(pair.context.qubits[pulsed], "t2_echo"))):
        return None
    # A point must fit one upload, with its four other pulses.
    room = ((pair.context.capabilities.upload_pulses or math.inf) - 4) / 2 / pulses_in(gate.steps)
    halves = np.maximum(np.minimum(_HALVES, room), 1).astype(np.int64)
    half, last = Repeat(gate.steps, halves), pair.x90(pulsed, np.arccos(_SIGNS))
    sweep = pair.sweep(pair.x90(pulsed), half, pair.x180(pulsed), half, last)
    joint = yield from measure_to(_SIGMA, pair, pair.budget(_FIRST_SHOTS), pulsed, sweep)
    if joint.is_faint:
        return None
    exponent, weight = _exponent(joint, pair.column(pulsed), 2 * halves), _ERROR_OF_DEPHASING
    more = max(exponent.value - gate.duration_ns / t2_ns, 0.0)
    error = math.hypot(idle.error, weight.value * exponent.error, weight.error * more)
    return Estimate(idle.value + weight.value * more, error)


def _exponent(joint: Joint, column: int, gates: NDArray[np.int64]) -> Estimate:
    """Of one gate: the mean and the spread of its likelihood, lopsided for a slow decay."""
    z, sigma = ((each / joint.start)[:, column] for each in (joint.z, joint.sigma))
    exponents, variance = np.linspace(0.0, 0.2, 2001), np.mean(sigma**2)
    curves = np.exp(-np.outer(exponents, gates))
    misses = _SIGNS * z - curves
    # The points share the error of the readout's scale.
    of_scale = np.sum(misses * curves, axis=1) ** 2 / (
        np.sum(curves**2, axis=1) + variance / joint.reference_sigma[column] ** 2
    )
    chi_squared = (np.sum(misses**2, axis=1) - of_scale) / variance
    weights = np.exp((chi_squared.min() - chi_squared) / 2)
    mean = float(np.average(exponents, weights=weights))
    return Estimate(mean, math.sqrt(np.average((exponents - mean) ** 2, weights=weights)))
