"""Finds the most prominent bump of a trace without fitting it."""

import math
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.stacking import Array, Steps


class Bump(NamedTuple):
    point: int
    half_width: int
    """In points, beside the middle one."""
    height: complex
    strength: float
    """Over the noise of one point, its significance."""


class _BumpFilter:
    """The mean of a run of points less the mean of its flanks, at all places and widths."""

    def __init__(self, points: int) -> None:
        halves = [0, 1]
        while halves[-1] < points / 8:
            halves.append(2 * halves[-1])
        places = [np.arange(0, points, max(half // 2, 1)) for half in halves]
        self.index = np.concatenate(places)
        runs = np.array([(-3 * half - 3, -half, half + 1, 3 * half + 4, half) for half in halves])
        runs = runs.T.repeat([len(row) for row in places], axis=1)
        self.half = runs[4]
        self.edges = np.minimum(np.maximum(self.index + runs[:4], 0), points)
        inside = self.edges[2] - self.edges[1]
        flanks = np.maximum(self.edges[3] - self.edges[0] - inside, 1)
        both = 1 / inside + 1 / flanks
        self.norm = 1 / np.sqrt(both)
        self.mix = np.array([1 / flanks, -both, both, -1 / flanks]) * self.norm
        ramp = np.arange(points) - (points - 1) / 2
        self.ramp = ramp / math.sqrt(ramp @ ramp)

    def __call__(self, y: NDArray[Any]) -> tuple[Any, ...]:
        sums = np.zeros((len(y), y.shape[1] + 1), dtype=y.dtype)
        np.add.accumulate(y - np.vecdot(self.ramp, y)[:, None] * self.ramp, 1, out=sums[:, 1:])
        terms = sums.take(self.edges, axis=1)
        terms *= self.mix
        scores = np.add.reduce(terms, 1)
        best = np.abs(scores).argmax(axis=1)
        return best.tolist(), scores[np.arange(len(y)), best].tolist()


@lru_cache(maxsize=32)
def _bump_filters(points: int) -> tuple[_BumpFilter, _BumpFilter]:
    """Real and complex traces get a kernel each, since they do not stack."""
    real = _BumpFilter(points)
    return real, copy(real)


def strongest_bump(y: NDArray[Any]) -> Steps[Bump]:
    search = _bump_filters(len(y))[y.dtype.kind == "c"]
    best, score = yield search, (y,)
    height = score / search.norm.item(best)
    return Bump(search.index.item(best), search.half.item(best), height, abs(score))


def point_noise(y: Array) -> tuple[Any, ...]:
    """From the median second difference, which lines and backgrounds hardly touch."""
    bends = np.abs(y[:, 2:] - 2 * y[:, 1:-1] + y[:, :-2])
    bends.sort(axis=1)
    return ((bends[:, bends.shape[1] // 2] / (0.6745 * math.sqrt(6))).tolist(),)


def is_spike(y: Array, bump: Bump, noise: float) -> bool:
    """A real line lifts its neighbours too, above the points beyond them."""
    if bump.half_width:
        return False
    index = bump.point
    sides = [y[max(index - 4, 0) : index][::-1].tolist(), y[index + 1 : index + 5].tolist()]
    beyond = [value for side in sides for value in side[1:]]
    level = sum(beyond) / len(beyond)
    peak = float(y[index]) - level
    lifts = [(side[0] - level) * math.copysign(1, peak) for side in sides if side]
    return sum(lifts) < max(4.5 * noise, 0.1 * abs(peak))
