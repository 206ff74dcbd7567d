"""The decay rate of randomized benchmarking, which has few points and uneven noise."""

from typing import NamedTuple

import numpy as np

from qubitune.tasks.analysis.fitting.refine import Refined
from qubitune.tasks.analysis.fitting.stacking import Array
from qubitune.tasks.analysis.models import decay

# Random sequences scatter more the longer they are: at the end, by this many times the shot noise.
_SCATTERS = np.array([0.0, 1.5, 3.0, 6.0])[:, None]
_GRID = np.linspace(-1.0, 1.0, 41)
_POWERS = np.array([_GRID**0, _GRID, _GRID**2])
# How far readout errors move one qubit's final level from a half, and the odds there of a level
# that leakage or a second qubit has moved anywhere.
_LEVEL_SPREAD, _ODDS_OF_ANY_LEVEL = 0.05, 0.03
# Of the rate. Beyond this the data is too weak to show a level that is not a half.
_MOST_FREE_ERROR = 0.4


class RateCorrection(NamedTuple):
    shift: float
    """Of its logarithm, from the plain fit's."""
    variance: float
    leans_on_level: bool
    """Whether it owes much to a final level near a half."""


def survival_rate(found: Refined) -> RateCorrection:
    """The mean over a grid of rates and of scatters, each by its likelihood."""
    sweep, fit = found.sweep, found.fit
    reach = min(8 * fit.errors[0], 1.2)
    left = decay(np.exp(fit.parameters[0] + reach * _GRID)[:, None] * sweep.t)
    evenness = 1 / (1 + (_SCATTERS * (1 - fit.basis[0])) ** 2)
    squares = evenness * sweep.trace.weights**2
    total = squares.sum(axis=1, keepdims=True)
    share = squares / total
    mean_y, mean_left = (share @ sweep.y)[:, None], share @ left.T
    y = sweep.y - mean_y
    spread = np.maximum(share @ (left * left).T - mean_left * mean_left, 1e-12)
    height = (share * y) @ left.T / spread
    rss = (np.vecdot(share * y, y)[:, None] - height * height * spread) * total
    rss = np.maximum(rss, sweep.least_variance * fit.dof * evenness[:, -1:])
    cost = (fit.dof + 1) * np.log(rss) + np.log(spread * total**2)
    cost -= (np.log(evenness) @ (sweep.trace.weights > 0))[:, None]
    odds = np.exp((cost.min() - cost) / 2)
    shift, variance = _moments(odds, reach)
    free = variance
    if _is_probability(found) and free < _MOST_FREE_ERROR**2:
        off_half = (sweep.in_signal(mean_y - height * mean_left) - 0.5) / _LEVEL_SPREAD
        shift, variance = _moments(odds * (decay(off_half**2 / 2) + _ODDS_OF_ANY_LEVEL), reach)
    return RateCorrection(shift, variance, variance < 0.7 * free)


def _moments(odds: Array, reach: float) -> tuple[float, float]:
    total, first, second = (_POWERS @ np.add.reduce(odds)).tolist()
    return reach * first / total, reach**2 * max(second / total - (first / total) ** 2, 1e-3)


def _is_probability(found: Refined) -> bool:
    sweep, (height, level) = found.sweep, found.fit.coefficients
    start = sweep.level + sweep.scale * (height + level)
    return not sweep.across_energy and 0.35 < abs(start - 0.5) < 0.53
