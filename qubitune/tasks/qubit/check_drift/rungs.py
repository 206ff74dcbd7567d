"""Reads one rate from a few phases, each gathered for two or three times as long as the last.

A rung is four points a quarter turn apart. The rate's posterior is summed on a grid, so nothing
iterates, and an alias that the data allows widens the error.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.task import Estimate, Trace

# What warm neighbours, an imperfect last pulse and the previous shot add to a rung's phase.
_STRAY_RAD = 0.07
# At the top rung. Under three of the least sigmas, so that no peak falls between two steps.
_GRID_STEP_RAD = 0.2
# How many times faster than stored the signal may fade, and how likely each is.
_FADINGS, _FADING_CHANCES = np.array([1.0, 3.0, 9.0]), np.array([0.85, 0.12, 0.03])
_BEYOND_THREE_SIGMA = 0.0027
# At the top rung. Three sigmas then reach most of the way to the next turn.
_ALIAS_RAD = 1.5


def quarters_of(rungs: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each point's rung, and its added quarter turns.

    The second half repeats the first with the opposite sign. So a point and its opposite follow
    opposite points too, and what those leave after the rest cancels in their difference.
    """
    half, rung, quadrature = np.indices((2, rungs, 2)).reshape(3, -1)
    return rung, 2 * half + quadrature


def phasors_of(polarisations: Array) -> NDArray[np.complex128]:
    """`g·exp(iφ)` of each rung, from points that read `g·cos(φ + quarters·π/2)`."""
    first, opposite = polarisations.reshape(2, -1, 2)
    return np.asarray((first - opposite) @ np.array([0.5, -0.5j]))


def _log_i0(x: Array) -> Array:
    """The logarithm of the mean of `exp(x·cos φ)` over all φ, to 0.02 and far faster than NumPy."""
    large = np.maximum(x, 1.8)
    far = large - np.log(2 * np.pi * large) / 2 + 0.16 / large
    return np.where(x < 1.8, np.log1p(x**2 / 4 + x**4 / 64), far)


class PhaseRate(NamedTuple):
    estimate: Estimate
    """In radians for each unit of length."""
    log_odds: float
    """That it lies within the search, against rungs whose phases have nothing in common."""
    lengths: Array
    phases_rad: Array
    errors_rad: Array

    @property
    def may_be_an_alias(self) -> bool:
        return bool(self.estimate.error * self.lengths[-1] > _ALIAS_RAD)

    def trace(self, label: str, x_label: str) -> Trace:
        fit = self.estimate.value * self.lengths
        x, y = self.lengths, self.phases_rad
        return Trace(label, x_label, x, y, fit, y_label="phase (rad)", sigma=self.errors_rad)


@dataclass(frozen=True)
class Rungs:
    lengths: Array
    fading_length: float
    """At which the stored lifetimes would leave 1/e of the signal."""
    usual_rate: float
    """Half of all probes are expected to find less than this."""
    widest_rate: float

    def read(self, readings: NDArray[np.complex128], gain: float, shots: int) -> PhaseRate:
        """`readings` has a row of phasors for each way in which the points may be understood.
        `gain` is the size of a phasor that has not faded."""
        count = int(self.widest_rate * self.lengths[-1] / _GRID_STEP_RAD) + 1
        rates = np.arange(-count, count + 1, dtype=np.float64) * (self.widest_rate / count)
        sizes, angles = np.abs(readings[0]), np.angle(readings)
        variance = (1 - gain**2 / 4) / (2 * shots) + (gain * _STRAY_RAD) ** 2
        heights = gain * models.decay(np.outer(_FADINGS, self.lengths / self.fading_length))
        pulls = heights * sizes / variance
        costs = np.log(_FADING_CHANCES) - (heights**2).sum(axis=1) / (2 * variance)

        # Axes: way, fading, rate. Single precision makes the cosines several times faster.
        turns = (angles[:, :, None] - np.outer(self.lengths, rates)).astype(np.float32)
        logs = pulls @ np.cos(turns) + costs[:, None]
        prior = 1 / (1 + (rates / self.usual_rate) ** 2)
        joint = np.exp(np.maximum(logs - logs.max(), -50.0)) * (prior / prior.sum() / len(readings))
        unrelated = np.logaddexp.reduce(_log_i0(pulls).sum(axis=1) + costs)
        log_odds = float(logs.max() + np.log(joint.sum()) - unrelated)

        way, fading, best = np.unravel_index(joint.argmax(), joint.shape)
        estimate = self._around(rates, joint.sum(axis=(0, 1)) / joint.sum(), int(best))
        model_rad = estimate.value * self.lengths
        turned = readings[way] * np.exp(-1j * model_rad)
        errors_rad = np.minimum(np.sqrt(variance) / heights[fading], np.pi)
        phases_rad = model_rad + np.angle(turned)
        return PhaseRate(estimate, log_odds, self.lengths, phases_rad, errors_rad)

    def _around(self, rates: Array, chances: Array, best: int) -> Estimate:
        """The highest peak. Three of its sigmas reach any other peak that is likely enough."""
        peak = chances * (np.abs(rates - rates[best]) * self.lengths[-1] < np.pi)
        mean = float(peak @ rates / peak.sum())
        distances = np.abs(rates - mean)
        order = np.argsort(-distances)
        reach = distances[order[np.searchsorted(chances[order].cumsum(), _BEYOND_THREE_SIGMA)]]
        return Estimate(mean, max(float(np.sqrt(peak @ distances**2 / peak.sum())), reach / 3))
