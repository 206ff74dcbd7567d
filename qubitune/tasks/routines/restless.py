"""Reads shots that each start from the state in which the last one was found.

Pulses that keep a state make the two outcomes alike, and pulses that flip it make them differ. So
the correlation of a shot with the one before it is the contrast that a rested qubit would show
(Rol et al., arXiv:1611.04815). It needs no stored classifier: the shots fill both clouds evenly.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Sweep
from qubitune.tasks.routines.noise import ShotNoise
from qubitune.tasks.routines.pulses import lengthened
from qubitune.tasks.routines.settings import RESTLESS, has_fixed_sweep, lifetime_ns, readout
from qubitune.tasks.task import Context

Array = NDArray[np.float64]

# It empties a resonator of 0.5 MHz to under 1e-5 of its photons. A narrower one needs a longer
# readout to fill, so the gap grows with that.
_LEAST_GAP_NS, _GAP_READOUTS = 4e3, 3
# A qubit that lives fewer gaps loses much of its state in each, and to rest it costs little.
_LEAST_T1_GAPS = 3
# A longer readout would lose more to relaxation than it gains. What a tone excites falls steeply
# with its amplitude, so that gives up half of the gain, in its logarithm.
_CLEAR_READOUT_NS, _GENTLER = 1600.0, 0.25
# An emulator has no noise. No real clouds are narrower than this, over their spread.
_LEAST_NOISE = 0.05
# A state that is nearly always the same tells nothing of what the pulses do to the other.
_MOST_POLARISED = 0.8


def may_be_restless(context: Context) -> bool:
    """A person who gives the shots, the rest or the sweep gets that plain sweep."""
    given = context.run_parameters
    return bool(
        given.get(RESTLESS.name)
        and context.capabilities.keeps_shot_order
        and not ({"shots", "interval"} & given.keys() or has_fixed_sweep(context))
        and (lifetime_ns(context, "t1") or math.inf) > _LEAST_T1_GAPS * gap_ns(context)
    )


def gap_ns(context: Context) -> float:
    """Between shots."""
    return round(max(_LEAST_GAP_NS, _GAP_READOUTS * readout(context).duration_ns), -2)


def with_clearer_readout(sweep: Sweep) -> Sweep:
    """A shot is both a result and the next one's start, so its errors count double."""
    return replace(sweep, measure=lengthened(sweep.measure, _CLEAR_READOUT_NS, _GENTLER))


class Correlations(NamedTuple):
    values: Array
    """Of each point with the one before it, as if that were in either state equally often."""
    variances: Array
    noise: ShotNoise

    def part(self, points: NDArray[np.int64] | slice) -> "Correlations":
        return Correlations(self.values[points], self.variances[points], self.noise)


def correlations(iq: NDArray[np.complex128], even: slice = slice(None)) -> Correlations:
    """From `(points, shots)` as played. The points `even` are in either state equally often."""
    states, noise = _likely_states(iq, even)
    certainty, means = float(np.mean(states[even] ** 2)) + 1e-12, states.mean(axis=1)
    states -= means[:, None]
    before = np.roll(states, 1, axis=0)
    before[0] = np.append(0.0, before[0, :-1])
    shared, spread = (states * before).mean(axis=1), states.var(axis=1)
    scale = certainty * (1 - np.minimum(np.roll(means, 1) ** 2 / certainty**2, _MOST_POLARISED))
    # Shots that all agree still leave the correlation in doubt by one of them.
    shots = iq.shape[1]
    variances = (spread * np.roll(spread, 1) - shared**2 + 1 / shots) / (shots - 1)
    return Correlations(shared / scale * shots / (shots - 1), variances / scale**2, noise)


def _likely_states(iq: NDArray[np.complex128], even: slice) -> tuple[Array, ShotNoise]:
    """From -1 to 1, so that a shot between the clouds has little weight."""
    centred = iq - iq[even].mean()
    turned = centred * np.exp(-0.5j * np.angle(np.sum(centred[even] ** 2)))
    spread = float(turned[even].real.var()) + 1e-300
    noise = max(float(turned[even].imag.var()), _LEAST_NOISE**2 * spread)
    half_swing = math.sqrt(max(spread - noise, 0.0))
    return np.tanh(turned.real * half_swing / noise), ShotNoise(math.sqrt(noise), 2 * half_swing)
