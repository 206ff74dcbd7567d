"""A trace put into standard form, so that no fit depends on units, gain or rotation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.iq import principal_axis
from qubitune.tasks.analysis.fitting.separable import Fit, Model, descend
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.result import FitStatus, Line, Quantity

# Of the largest excursion. Without a floor, rounding in noiseless data would pass for structure.
_LEAST_NOISE = 1e-5
FEWEST_POINTS_TO_SPARE_ONE = 12


class RawTrace(NamedTuple):
    """Finite points, sorted."""

    x: Array
    signal: NDArray[Any]
    weights: Array
    """One at most; zero for a glitch."""
    sigma: float = 0.0
    """The stated noise of a point of weight one, or zero."""
    glitches: tuple[int, ...] = ()
    references: int = 0
    """How many of the glitches are reference points at the end."""

    @property
    def can_spare_a_point(self) -> bool:
        points = len(self.x)
        most = min(2 + points // 30, 8)
        return points >= FEWEST_POINTS_TO_SPARE_ONE and len(self.glitches) - self.references < most

    def without(self, index: int) -> "RawTrace":
        weights = self.weights.copy()
        weights[index] = 0.0
        return self._replace(weights=weights, glitches=(*self.glitches, index))


@dataclass(slots=True)
class StandardForm:
    trace: RawTrace
    start: float
    span: float
    t: Array
    """`x` from 0 to 1."""
    y: Array
    """Centred, and at most 1 in size."""
    across: Array
    scale: float
    level: float
    """Where `y` is zero, measured along its axis from the origin of the signal."""
    energy: float
    """The weighted sum of squares of `y`."""
    wander: float
    """The part of the energy of `across` that is neither white noise nor a steady drift."""
    across_energy: float
    evenly_spaced: bool
    step: float
    """The usual distance in `t` between distinct points."""

    @property
    def to_mhz(self) -> float:
        """From radians across a window of nanoseconds."""
        return 500 / (math.pi * self.span)

    @property
    def lead(self) -> float:
        """How long after time zero the sweep starts, in windows."""
        return max(self.start / self.span, 0.0)

    @property
    def least_variance(self) -> float:
        return min(max(self.trace.sigma / self.scale, _LEAST_NOISE), 1e50) ** 2

    @property
    def leaves_a_line(self) -> bool:
        """A mixture of two states stays on a line in the IQ plane. A drifting amplifier, or a
        third state, does not."""
        beyond_chance = self.wander * math.sqrt(len(self.t)) > 3 * self.across_energy
        return beyond_chance and self.wander > 0.05 * self.energy

    def fit(self, model: Model, x: NDArray[Any], start: list[float], steps: int = 12) -> Steps[Fit]:
        return descend(
            model,
            x,
            self.y,
            self.trace.weights,
            start,
            least_variance=self.least_variance,
            tolerance=0.35,
            steps=steps,
            allow_for_misfit=True,
        )

    def at(self, x: Array) -> "StandardForm":
        """For the rows of a model at other swept values."""
        return replace(self, trace=self.trace._replace(x=x), t=(x - self.start) / self.span)

    def in_signal(self, y: Array) -> Array:
        return self.level + self.scale * y

    def level_quantity(self, y: float, error: float, doubt: str) -> Quantity:
        return Quantity(self.level + y * self.scale, error * self.scale, "", not doubt, doubt)

    def window(self, length: float) -> tuple[float, float]:
        """A range from the same start, `length` times as long, within reason."""
        return self.start, self.start + self.span * min(max(length, 0.01), 8.0)


class Shown(NamedTuple):
    y: Array
    curve: Array | None
    noise: float


@dataclass(slots=True)
class Assessment:
    status: FitStatus
    reason: str
    suggested_range: tuple[float, float] | None = None
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    """The kind's value comes first."""
    sweep: StandardForm | None = None
    fit: Fit | None = None
    lines: tuple[Line, ...] = ()
    model: Callable[[Array], Array] | None = None
    """The curve at any swept values, in the units of the signal shown."""
    shown: Shown | None = None
    """Where it is not that of `sweep` and `fit`."""
    caveat: str = ""


@lru_cache(maxsize=64)
def even_grid(points: int) -> Array:
    return np.arange(points) / (points - 1)


def _standard_form(x: Array, signal: NDArray[Any], weights: Array) -> tuple[Any, ...]:
    t = x - x[:, :1]
    t = t / t[:, -1:]
    squares = weights * weights
    share = squares / np.vecdot(weights, weights)[:, None]
    centre = np.vecdot(share, signal)[:, None]
    moved = signal - centre
    scale = np.maximum.reduce(np.abs(moved * weights), 1, keepdims=True, initial=1e-300)
    moved *= 1 / scale
    weighted = moved * weights
    ramp = (t - np.vecdot(share, t)[:, None]) * weights
    trend = ramp * (np.vecdot(ramp, weighted) / np.vecdot(ramp, ramp))[:, None]
    # Most of the trend is left out of the axis, since it may be drift; not all, since it may be
    # all the signal there is.
    turn = principal_axis(weighted - 0.7 * trend).conj()
    moved *= turn
    y = moved.real.copy()
    aside = ((weighted - trend) * turn).imag
    numbers = np.array(
        [
            scale[:, 0],
            (centre * turn).real[:, 0],
            np.vecdot(y * y, squares),
            np.vecdot(aside[:, 1:], aside[:, :-1]),
            np.vecdot(aside, aside),
            np.abs(t - even_grid(t.shape[1])).max(axis=1),
        ]
    )
    return t, y, moved.imag, numbers.T.tolist()


def standardise(trace: RawTrace) -> Steps[StandardForm]:
    x = trace.x
    t, y, across, numbers = yield _standard_form, (x, trace.signal, trace.weights)
    scale, level, energy, wander, across_energy, unevenness = numbers
    start, even = float(x[0]), unevenness * len(x) < 0.05
    span = float(x[-1]) - start
    step = 1 / (len(x) - 1)
    if not even:
        gaps = t[1:] - t[:-1]
        gaps = np.sort(gaps[gaps > 0])
        step = gaps.item(len(gaps) // 2) if len(gaps) else step
    return StandardForm(
        trace, start, span, t, y, across, scale, level, energy, wander, across_energy, even, step
    )
