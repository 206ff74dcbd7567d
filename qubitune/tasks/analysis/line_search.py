"""Finds the lines of a spectrum, and the background under them.

The model grows one feature at a time, always by the one that explains most of what is left: a
line, a ripple, or more curvature. A spike of one point is left out.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.periodogram import UNDAMPED, strongest_tone
from qubitune.tasks.analysis.separable import Derivatives, Fit, Model
from qubitune.tasks.analysis.stacking import Array, Steps
from qubitune.tasks.analysis.sweep import Sweep, Trace, standardise

_MAX_LINES = 8
_MAX_FEATURES = 12
_MAX_DEGREE = 4
# The search over place and width finds 3.5 sigma in plain noise.
_FEATURE_SIGMAS = 4.5
# A feature this much lower than the main line neither rivals it nor moves it.
_NEGLIGIBLE = 0.06


class Bump(NamedTuple):
    index: int
    half_width: int
    """In points, beside the middle one."""
    height: complex
    strength: float
    """Over the noise of one point, its significance."""


@dataclass(slots=True)
class Spectrum:
    sweep: Sweep
    fit: Fit | None
    """Parameters: each line's centre, then the log of each half width. Coefficients: each
    line's height, then each one's asymmetry if it has one, then the background."""
    noise: float
    """From point to point, so without any slow structure."""
    spikes: list[tuple[int, float]]
    """Index and height."""


@cache
def _lines_model(count: int, asymmetric: bool) -> Model:
    """The first row of x is the frequency, and the rest are the background."""

    def shape(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
        sharpness = np.exp(-parameters[:, count:, None])
        u = (x[:, :1] - parameters[:, :count, None]) * sharpness
        even = 1 / (1 + u * u)
        odd = u * even

        def derivatives(coefficients: Array) -> Array:
            fall = 2 * coefficients[:, :count] * odd * even
            if asymmetric:
                fall += coefficients[:, count : 2 * count] * (odd * odd - even * even)
            return np.concatenate((fall * sharpness, fall * u), axis=1)

        parts = (even, odd, x[:, 1:]) if asymmetric else (even, x[:, 1:])
        return np.concatenate(parts, axis=1), derivatives

    return Model(shape, [-0.2] * count + [-12.0] * count, [1.2] * count + [0.0] * count)


class _BumpFilter:
    """The mean of a run of points less the mean of its flanks, at all places and widths."""

    def __init__(self, points: int) -> None:
        halves = [0, 1]
        while halves[-1] < points / 8:
            halves.append(2 * halves[-1])
        runs = [(i, half) for half in halves for i in range(0, points, max(half // 2, 1))]
        self.index, self.half = np.array(runs).T
        outer = 3 * self.half + 3
        offsets = np.array([-outer, -self.half, self.half + 1, outer + 1])
        self.edges = np.clip(self.index + offsets, 0, points)
        inside = self.edges[2] - self.edges[1]
        flanks = np.maximum(self.edges[3] - self.edges[0] - inside, 1)
        self.norm = 1 / np.sqrt(1 / inside + 1 / flanks)
        both = 1 / inside + 1 / flanks
        self.mix = np.array([1 / flanks, -both, both, -1 / flanks]) * self.norm
        ramp = np.linspace(-1, 1, points)
        self.ramp = ramp / np.linalg.norm(ramp)

    def __call__(self, y: NDArray[Any]) -> tuple[Any, ...]:
        sums = np.zeros((len(y), y.shape[1] + 1), dtype=y.dtype)
        np.cumsum(y - np.vecdot(self.ramp, y)[:, None] * self.ramp, axis=1, out=sums[:, 1:])
        scores = (sums.take(self.edges, axis=1) * self.mix).sum(axis=1)
        best = np.abs(scores).argmax(axis=1)
        return best.tolist(), scores[np.arange(len(y)), best].tolist()


@lru_cache(maxsize=64)
def _bump_filter(points: int, complex_input: bool) -> _BumpFilter:
    """Real and complex traces get a kernel each, since they do not stack."""
    return _BumpFilter(points)


def _strongest_bump(y: NDArray[Any]) -> Steps[Bump]:
    search = _bump_filter(len(y), y.dtype.kind == "c")
    best, score = yield search, (y,)
    height = score / search.norm.item(best)
    return Bump(search.index.item(best), search.half.item(best), height, abs(score))


def _point_noise(y: Array) -> tuple[Any, ...]:
    """From the median second difference, which lines and backgrounds hardly touch."""
    bends = np.abs(y[:, 2:] - 2 * y[:, 1:-1] + y[:, :-2])
    bends.sort(axis=1)
    return ((bends[:, bends.shape[1] // 2] / (0.6745 * math.sqrt(6))).tolist(),)


def _is_spike(y: Array, bump: Bump, noise: float) -> bool:
    """A real line lifts its neighbours too, above the points beyond them."""
    if bump.half_width:
        return False
    index = bump.index
    sides = [y[max(index - 4, 0) : index][::-1].tolist(), y[index + 1 : index + 5].tolist()]
    beyond = [value for side in sides for value in side[1:]]
    level = sum(beyond) / len(beyond)
    peak = float(y[index]) - level
    lifts = [(side[0] - level) * math.copysign(1, peak) for side in sides if side]
    return sum(lifts) < max(4.5 * noise, 0.1 * abs(peak))


def find_lines(trace: Trace, *, asymmetric: bool) -> Steps[Spectrum]:
    spikes: list[tuple[int, float]] = []
    while True:
        sweep = yield from standardise(trace)
        points = (sweep.y + 1j * sweep.across) * trace.weights
        for index in trace.glitches:
            points[index] = points[index - 1 if index else 1]
        bump = yield from _strongest_bump(points)
        if sweep.across_energy > 0 and bump.strength > 0:
            # A narrow line is too few points to set the axis of greatest spread.
            sweep, points, bump = _turned(sweep, points, bump)
        y = points.real
        (noise,) = yield _point_noise, (y,)
        spectrum = Spectrum(sweep, None, max(noise, math.sqrt(sweep.least_variance)), spikes)
        spike = yield from _grow(spectrum, y, bump, asymmetric)
        if spike is None:
            return spectrum
        spikes.append((spike.index, spike.height.real * sweep.scale))
        trace = trace.without(spike.index)


def _turned(sweep: Sweep, points: NDArray[Any], bump: Bump) -> tuple[Sweep, NDArray[Any], Bump]:
    turn = abs(bump.height) / bump.height
    y = sweep.y * turn.real - sweep.across * turn.imag
    weighted = y * sweep.trace.weights
    turned = replace(sweep, y=y, level=0.0, energy=float(weighted @ weighted))
    return turned, points * turn, bump._replace(height=abs(bump.height))


def _grow(spectrum: Spectrum, left: Array, bump: Bump, asymmetric: bool) -> Steps[Bump | None]:
    """Fills in `spectrum.fit`, or returns a spike to leave out."""
    sweep, noise = spectrum.sweep, spectrum.noise
    t, weights = sweep.t, sweep.trace.weights
    ramp = 2 * t - 1
    rows, degree, rippled = [t, np.ones(len(t)), ramp], 1, False
    centres: list[float] = []
    widths: list[float] = []
    tallest = 0.0
    for _ in range(_MAX_FEATURES):
        fit = spectrum.fit
        least = (_FEATURE_SIGMAS * noise) ** 2
        wanted = bump.strength**2 > least and abs(bump.height) > _NEGLIGIBLE * tallest
        if wanted and _is_spike(left, bump, noise):
            return bump if sweep.trace.can_spare_a_point and weights[bump.index] else None
        tone = None
        if fit is not None:
            if fit.dof < 8:
                break
            tone = yield from strongest_tone(sweep, left, UNDAMPED)
            swing = math.sqrt(2 * max(tone.gain, 0.0) / len(t))
            if tone.gain < least or swing < 0.3 * _NEGLIGIBLE * tallest:
                tone = None
        if tone is not None and (not wanted or tone.gain > bump.strength**2):
            if tone.omega > 9 and not rippled:
                cosine, sine = np.cos(tone.omega * t), np.sin(tone.omega * t)
                # The ramps let the ripple's frequency and size settle without being parameters.
                rows += [cosine, sine, ramp * cosine, ramp * sine]
                rippled = True
            elif tone.omega <= 9 and degree < _MAX_DEGREE:
                added = 1 if degree == 1 else 2
                rows += [ramp ** (degree + n + 1) for n in range(added)]
                degree += added
            elif not wanted:
                break
            else:
                tone = None
        else:
            tone = None
        if tone is None:
            centre, width = _place(sweep, bump)
            if (not wanted and (fit or bump.strength < 3 * noise)) or len(centres) == _MAX_LINES:
                break
            if any(
                abs(centre - c) < math.exp(w) * 2 and abs(bump.height) < 0.15 * tallest
                for c, w in zip(centres, widths, strict=True)
            ):
                break  # A known line's shape is a little off, which is no new line.
            centres, widths = [*centres, centre], [*widths, math.log(width)]
        count = len(centres)
        model = _lines_model(count, asymmetric)
        richer = yield from sweep.fit(model, np.array(rows), centres + widths, steps=10)
        if fit is not None and not fit.rss - richer.rss > 0.6 * least:
            break
        spectrum.fit = richer
        centres, widths = richer.parameters[:count], richer.parameters[count:]
        shapes = np.dot(
            richer.coefficients[: count * (1 + asymmetric)],
            richer.jacobian[: count * (1 + asymmetric)],
        )
        tallest = float(np.abs(shapes).max())
        left = richer.residuals
        bump = yield from _strongest_bump(left)
    return None


def _place(sweep: Sweep, bump: Bump) -> tuple[float, float]:
    """A first guess at centre and half width, in `t`."""
    t, reach = sweep.t, bump.half_width + 1
    low, high = max(bump.index - reach, 0), min(bump.index + reach, len(t) - 1)
    step = (t.item(high) - t.item(low)) / (high - low)
    return t.item(bump.index), max(step * (bump.half_width + 0.6), 1e-5)
