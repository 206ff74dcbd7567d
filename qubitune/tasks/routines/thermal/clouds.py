"""Fits single shots, along the line between the two states, as two clouds and the jumps between.

The flipped shots only show where the excited cloud lies. Their share is free, so neither a poor
flip nor a short rest matters. Nothing assumes that the amplifier's noise is round.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, which keeps every command's start short.
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.routines.noise import SIGNAL_SIGMAS, excess_sigmas
from qubitune.tasks.routines.shots import Signal, amplifier_noise
from qubitune.tasks.task import Estimate, Trace
from qubitune.tasks.traces.fitted import histogram_trace

Array = NDArray[np.float64]

_BINS = 48
_JUMP_TIMES = (np.arange(12) + 0.5) / 12
# In units of the flip's signal. Sharper clouds are blurred to this, to span several bins.
_LEAST_WIDTH = 0.12
# Of each bin: a wild shot must not drag a cloud along.
_STRAY_SHARE = 1e-5
# Real clouds are Gaussian to no better than this, in each bin.
_SHAPE_DOUBT = 0.03
# The share of shots that the readout itself excites. The clouds must be well apart to show more.
_USUAL_HEATING = 0.002


class ThermalShots(NamedTuple):
    pair: Signal
    """`(2, shots)`: without and with a flip."""
    rested: Signal

    @property
    def compact(self) -> "ThermalShots":
        """Every qubit of a joined chip keeps its shots at once, and no digitiser has 24 bits."""
        return ThermalShots(self.pair.astype(np.complex64), self.rested.astype(np.complex64))

    @property
    def noises(self) -> tuple[float, float]:
        least = 1e-5 * float(np.abs(self.pair).max())  # An emulator has none.
        return amplifier_noise(self.pair) + least, amplifier_noise(self.rested[None]) + least


class CloudFit(NamedTuple):
    share: Estimate
    """Of the resting shots, in the excited cloud."""
    heating: float
    """The share of ground shots that the readout excites."""
    width: float
    """Of a cloud, over the distance between the two."""
    misfit: float
    """Of the resting shots, in sigmas."""
    r2: float
    traces: tuple[Trace, ...]


def fit_clouds(
    rounds: Sequence[ThermalShots], readout_lifetimes: float, least_heating: float
) -> CloudFit | None:
    """None if the flip does not show. Each job is taken from its own mean, since the line's phase
    drifts between jobs."""
    swings = np.array([np.diff(each.pair.mean(axis=1))[0] for each in rounds])
    sizes = np.array([each.pair.shape[1] for each in rounds])
    swing = float(np.average(np.abs(swings), weights=sizes))
    if not swing * math.sqrt(sizes.min() / 2) > SIGNAL_SIGMAS * rounds[0].noises[0]:
        return None
    turns = np.exp(-1j * np.angle(swings)) / swing
    pair = np.hstack([(r.pair - r.pair[0].mean()) * t for r, t in zip(rounds, turns, strict=True)])
    rested = np.hstack(
        [(r.rested - r.rested.mean()) * t for r, t in zip(rounds, turns, strict=True)]
    )
    sharp = 1.4826 * float(np.median(np.abs(rested.real - np.median(rested.real))))
    width, rng = max(sharp, _LEAST_WIDTH), np.random.default_rng(0)
    blur = math.sqrt(width**2 - sharp**2)
    shots = [each.real + rng.normal(0, blur, len(each)) for each in (rested, *pair)]
    edges = np.linspace(-0.2 - 4 * width, 1.5 + 4 * width, _BINS + 1)
    counts = np.array([np.histogram(each, edges)[0] for each in shots], dtype=float)

    def expected(numbers: Array) -> Array:
        shares, distance, sigma, grounds = numbers[:3, None], *numbers[3:5], numbers[[5, 6, 6]]
        centres = grounds[:, None, None] + distance * np.array([0, 1, *_JUMP_TIMES])[:, None]
        clouds = np.diff(scipy.special.ndtr((edges - centres) / sigma))
        # At rest, as many shots jump up during the readout as down.
        warm, jumping = numbers[0], -math.expm1(-readout_lifetimes)
        up, down = (1 - shares) * (warm * jumping + numbers[7]), shares * (1 - warm) * jumping
        mixed = (1 - shares - up) * clouds[:, 0] + (shares - down) * clouds[:, 1]
        mixed += (up + down) * clouds[:, 2:].mean(axis=1)
        return np.asarray((mixed + _STRAY_SHARE) * counts.sum(axis=1, keepdims=True))

    def deviances(numbers: Array) -> Array:
        model = expected(numbers)
        squares = 2 * scipy.special.kl_div(counts, model)
        roots = np.sign(counts - model) * np.sqrt(np.maximum(squares, 0))
        # A heavy tail, so that plain heating is not held to the usual.
        return np.append(
            roots, np.sqrt(2 * np.log1p(((numbers[7] - least_heating) / _USUAL_HEATING) ** 2 / 2))
        )

    start = [0.03, 0.12, 0.85, 1.35, 0.95 * width, -0.04, -0.15, least_heating + _USUAL_HEATING]
    bounds = (
        [0, 0, 0.3, 0.9, 0.5 * _LEAST_WIDTH, -2, -2, least_heating],
        [0.5, 0.5, 1, 4, np.inf, 1, 1, 0.5],
    )
    best = scipy.optimize.least_squares(deviances, start, bounds=bounds, x_scale=0.1).x
    model = expected(best)
    slopes = [
        ((expected(best + step) - model) / 1e-6 / model**0.5).ravel() for step in 1e-6 * np.eye(8)
    ]
    information = np.inner(slopes, slopes)
    information[7, 7] += 1 / (_USUAL_HEATING**2 + (best[7] - least_heating) ** 2)
    error = math.sqrt(np.linalg.pinv(information)[0, 0])

    left = counts[0] - model[0]
    chi_squared = float(np.sum(left**2 / (1 + model[0] + (_SHAPE_DOUBT * model[0]) ** 2)))
    x = (edges[1:] + edges[:-1]) / 2
    return CloudFit(
        # Their last digits differ between processes, and a replay must give the same rounds.
        Estimate(round(float(best[0]), 4), float(f"{error:.2g}")),
        round(float(best[7]), 4),
        round(float(best[4] / best[3]), 2),
        excess_sigmas(chi_squared, int(np.sum(model[0] > 1))),
        r_squared(counts[0], np.ones(_BINS), float(left @ left)),
        tuple(
            histogram_trace(label, x, counts[row], model[row])
            for label, row in (("At rest", 0), ("After a flip", 2))
        ),
    )
