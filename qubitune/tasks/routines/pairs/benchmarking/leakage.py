"""Leakage, from how the mean signal of random circuits moves with their length."""

import math

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pairs.benchmarking.decays import Played
from qubitune.tasks.routines.pairs.gate import Gate
from qubitune.tasks.routines.pairs.joint_readout import (
    SECOND_LEVEL,
    Joint,
)
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.task import Estimate

Array = NDArray[np.float64]

Shifts = tuple[NDArray[np.complex128], Array]


def signal_shifts(pair: Pair, gate: Gate, played: Played, joint: Joint, curve: Array) -> Shifts:
    """How far one gate moves each qubit's mean signal, which is else zero, and the variance."""
    expected = played.signs * joint.start * curve
    shifts = (joint.z - expected)[:, :2] + 1j * joint.off_axis
    shifts -= shifts.mean(axis=0)
    t1_ns = [settings.lifetime_ns(qubit, "t1") or 1e9 for qubit in pair.context.qubits.values()]
    slopes = np.zeros(2, dtype=complex)
    for _ in range(4):
        # Not all that has leaked is still there. The second level decays twice as fast as the
        # first, and the gate evens it out with the four states, though never within one gate.
        evening = min(5 * np.abs(slopes).sum() / SECOND_LEVEL.value, 0.3)
        decay = 2 * gate.duration_ns / np.array(t1_ns) + evening
        gates = -np.expm1(-np.outer(played.gates, decay)) / decay
        gates -= gates.mean(axis=0)
        norm = np.sum(gates**2, axis=0)
        slopes = np.sum(gates * shifts, axis=0) / norm
    return slopes, np.sum(np.abs(gates * (shifts - slopes * gates)) ** 2, axis=0) / norm**2 + 1e-30


def leakage_of(rounds: list[Shifts]) -> Estimate:
    weights = 1 / np.array([variances for _, variances in rounds])
    slopes = np.average([slopes for slopes, _ in rounds], axis=0, weights=weights)
    variances = 1 / weights.sum(axis=0)
    # Noise alone gives a shift some size.
    shift = float(np.sqrt(np.maximum(np.abs(slopes) ** 2 - variances, 0.0)).sum())
    leakage = shift / SECOND_LEVEL.value
    error = (
        math.hypot(math.sqrt(variances.sum()), leakage * SECOND_LEVEL.error) / SECOND_LEVEL.value
    )
    return Estimate(leakage, error)
