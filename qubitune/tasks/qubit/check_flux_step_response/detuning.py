"""How far a flux pulse of each amplitude detunes the qubit, from one short pulse's phase.

A pulse's gain need not be the bias's, so the stored flux curve is not used. Nor can the detuning
come from the lengths alone, whose grid aliases it.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from qubitune.hardware.program import FluxLine, Program, Readings
from qubitune.tasks.qubit.check_flux_step_response.phases import (
    Array,
    CryoscopePhases,
    Pulses,
    Ramsey,
)

USUAL_RAD_PER_NS = 2 * np.pi * 0.3
"""The detuning that is aimed for. Deeper, the qubit would meet its neighbours' lines."""
_MOST_OVER = 1.15

_LENGTH_NS, _SEARCH_ERROR_RAD = 20.0, 0.15
# Of the largest amplitude. Each triples the phase, and the least gives next to none even with a
# period of a tenth of the range.
_SEARCHED = np.append(0.0, 3.0 ** np.arange(-6, 0.1, 0.5))
# The share by which a phase may miss the square of its amplitude.
_SEARCH_SLACK = 0.2
# Of the chosen amplitude: each phase follows from the others, even if one is lost.
_RUNGS = np.append(0.0, np.linspace(0.09, 1.0, 14))
# Where the phases are lost on the way, the second ladder has other rungs and less noise.
_LADDERS = (1.0, 0.13), (0.96, 0.07)
# By power of the amplitude, its usual share of the phase: the first is from a bias beside the sweet
# spot, and the higher ones grow with the junctions' asymmetry.
_SHARES = np.array([0.0, 0.12, 1.0, 0.03, 0.25, 0.0, 0.05])
# What a defect or a neighbour on the way adds to a phase.
_STRAY_RAD = 0.1


class Detuning(NamedTuple):
    rad_per_ns: Polynomial
    """Against the pulse's amplitude. It has the sense of the phases."""
    amplitude: float
    """The largest for which that holds."""
    length_ns: float
    line: FluxLine
    """The pulse and the predistortion that it was seen with."""

    def strength(self, amplitude: float) -> float:
        """How well a distortion shows there, beside a quadratic curve at the usual detuning."""
        return float(abs(amplitude * self.rad_per_ns.deriv()(amplitude)) / (2 * USUAL_RAD_PER_NS))


def measure_detuning(
    ramsey: Ramsey, line: FluxLine, largest: float
) -> Generator[Program, Readings, Detuning | None]:
    """Up to the usual detuning, or to the `largest` amplitude. None if there is no signal."""
    length_ns = float(ramsey.lengths_ns(_LENGTH_NS))

    def measure(
        amplitudes: Array, error_rad: float
    ) -> Generator[Program, Readings, CryoscopePhases | None]:
        once = np.ones(len(amplitudes), dtype=np.int64)
        return ramsey.measure(
            Pulses(amplitudes, np.full(len(once), length_ns), once), line, error_rad
        )

    if not (search := (yield from measure(largest * _SEARCHED, _SEARCH_ERROR_RAD))):
        return None
    wanted_rad, largest_rad = USUAL_RAD_PER_NS * length_ns, _phase_of_largest_rad(search)
    top_rad = min(wanted_rad, largest_rad)
    top = largest * float(np.sqrt(top_rad / largest_rad))
    for share, error_rad in _LADDERS:
        if not (ladder := (yield from measure(share * top * _RUNGS, error_rad))):
            return None
        phase_rad, reached = _followed(ladder, share * top, share**2 * top_rad)
        if reached[-3:].any():
            break
    rad_per_ns, amplitudes = phase_rad / length_ns, share * top * _RUNGS
    reached &= np.abs(rad_per_ns(amplitudes)) < _MOST_OVER * USUAL_RAD_PER_NS
    return Detuning(
        rad_per_ns, max(amplitudes[reached].tolist(), key=abs, default=0.0), length_ns, line
    )


def _followed(
    ladder: CryoscopePhases, top: float, top_rad: float
) -> tuple[Polynomial, NDArray[np.bool_]]:
    """The phase against the amplitude, and the rungs at which it was read."""
    spreads_rad = np.append(np.pi, top_rad * _SHARES[1:])
    basis = np.vander(_RUNGS, len(spreads_rad), increasing=True) * spreads_rad
    prior = basis @ basis.T + _STRAY_RAD**2 * np.eye(len(_RUNGS))
    phases_rad = ladder.unwrapped(np.zeros(len(_RUNGS)), [prior], anchors=[0])
    seen = np.isfinite(phases_rad)
    covariance = (prior + np.diag(ladder.errors_rad**2))[seen][:, seen]
    terms = spreads_rad * (basis[seen].T @ np.linalg.solve(covariance, phases_rad[seen]))
    return Polynomial([0.0, *terms[1:]], domain=[0, top], window=[0, 1]), seen


def _phase_of_largest_rad(search: CryoscopePhases) -> float:
    """The likeliest size, if the phase kept growing as the square of the amplitude. Those of many
    turns then say nothing, and count for nothing."""
    sizes_rad = np.geomspace(0.1, _SEARCHED[1] ** -2, 600)
    expected_rad = np.outer(np.append(sizes_rad, -sizes_rad), _SEARCHED**2)
    weights = 1 / (search.errors_rad**2 + (_SEARCH_SLACK * expected_rad) ** 2)
    agreement = weights * np.exp(1j * (np.angle(search.phasors) - expected_rad))
    log_odds = np.abs(agreement.sum(axis=1)) - (np.log(scipy.special.i0e(weights)) + weights).sum(
        axis=1
    )
    return float(sizes_rad[log_odds.argmax() % len(sizes_rad)])
