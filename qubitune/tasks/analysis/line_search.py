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

from qubitune.tasks.analysis.periodogram import UNDAMPED, Tone, strongest_tone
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
_SLIGHT = 0.01
_MISSHAPEN = 0.4
_VALLEY = 0.12
# In radians across the window. Anything faster is a ripple.
_FASTEST_BEND = 9.0


class Bump(NamedTuple):
    point: int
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
    index = bump.point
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
        spikes.append((spike.point, spike.height.real * sweep.scale))
        trace = trace.without(spike.point)


def _turned(sweep: Sweep, points: NDArray[Any], bump: Bump) -> tuple[Sweep, NDArray[Any], Bump]:
    turn = abs(bump.height) / bump.height
    y = sweep.y * turn.real - sweep.across * turn.imag
    weighted = y * sweep.trace.weights
    turned = replace(sweep, y=y, level=0.0, energy=float(weighted @ weighted))
    return turned, points * turn, bump._replace(height=abs(bump.height))


class _Background:
    """The rows of a polynomial, and of one ripple."""

    def __init__(self, t: Array, degree: int) -> None:
        self.t, self.ramp = t, 2 * t - 1
        self.rows = [self.ramp**n for n in range(degree + 1)]
        self.degree, self.rippled = degree, False

    def absorb(self, tone: Tone) -> bool:
        """Grows to cover the tone, if it can."""
        if tone.omega > _FASTEST_BEND:
            if self.rippled:
                return False
            cosine, sine = np.cos(tone.omega * self.t), np.sin(tone.omega * self.t)
            # The ramps let the ripple's frequency and size settle without being parameters.
            self.rows += [cosine, sine, self.ramp * cosine, self.ramp * sine]
            self.rippled = True
        elif self.degree < _MAX_DEGREE:
            degree = 2 * self.degree
            self.rows += [self.ramp**n for n in range(self.degree + 1, degree + 1)]
            self.degree = degree
        else:
            return False
        return True


def line_shapes(fit: Fit, asymmetric: bool) -> Array:
    """Each line's share of the curve, a row each."""
    count = len(fit.parameters) // 2
    parts = np.array(fit.coefficients)[:, None] * fit.basis
    return parts[:count] + parts[count : 2 * count] if asymmetric else parts[:count]


def _grow(spectrum: Spectrum, left: Array, bump: Bump, asymmetric: bool) -> Steps[Bump | None]:
    """Fills in `spectrum.fit`, or returns a spike to leave out."""
    sweep, noise = spectrum.sweep, spectrum.noise
    t, weights = sweep.t, sweep.trace.weights
    # An asymmetric line would take up a slight curvature unnoticed, and move.
    background, least = _Background(t, 2 if asymmetric else 1), (_FEATURE_SIGMAS * noise) ** 2
    centres: list[float] = []
    widths: list[float] = []
    tallest, doublet = 0.0, None
    for _ in range(_MAX_FEATURES):
        fit = spectrum.fit
        clear = bump.strength**2 > least and abs(bump.height) > _NEGLIGIBLE * tallest
        if clear and _is_spike(left, bump, noise):
            if sweep.trace.can_spare_a_point and weights[bump.point]:
                return bump
            if fit is not None:
                break
        absorbed = False
        if fit is not None and doublet is None and left[1:] @ left[:-1] > 0.3 * least:
            tone = yield from strongest_tone(sweep, left, UNDAMPED)
            swing = math.sqrt(2 * max(tone.gain, 0.0) / len(t))
            if tone.gain > max(least, clear * bump.strength**2) and swing > _SLIGHT * tallest:
                absorbed = background.absorb(tone)
        if doublet is not None:
            centre, half = centres[doublet], math.exp(widths[doublet])
            more_centres, more_widths = [*centres, centre + 0.5 * half], [*widths, 0.0]
            more_centres[doublet] -= 0.5 * half
            more_widths[doublet] = more_widths[-1] = math.log(0.35 * half)
        elif absorbed:
            more_centres, more_widths = centres, widths
        # The filter is a rough match to a line, so the first one gets the benefit of a fit.
        elif clear or (fit is None and bump.strength > 3 * noise):
            centre, half = _place(sweep, bump)
            more_centres, more_widths = [*centres, centre], [*widths, math.log(half)]
        else:
            break
        count = len(more_centres)
        model, x = _lines_model(count, asymmetric), np.array([t, *background.rows])
        richer = yield from sweep.fit(model, x, more_centres + more_widths)
        if fit is not None and not fit.rss - richer.rss > 0.6 * least:
            if doublet is None:
                break
            doublet = None
            continue
        spectrum.fit = richer
        if count == _MAX_LINES or richer.dof < 8:
            break
        centres, widths = richer.parameters[:count], richer.parameters[count:]
        tallest, left, doublet = _beside_the_lines(spectrum, richer, asymmetric)
        bump = yield from _strongest_bump(left)
    return None


def _beside_the_lines(
    spectrum: Spectrum, fit: Fit, asymmetric: bool
) -> tuple[float, Array, int | None]:
    """The tallest line's height, the residuals in which to look for more, and a line to split.

    Real lines are not quite Lorentzian, so a modest misfit on one is blanked out. A valley in its
    middle is not: that is two lines.
    """
    sweep, noise, count = spectrum.sweep, spectrum.noise, len(fit.parameters) // 2
    heights = np.abs(line_shapes(fit, asymmetric) * sweep.trace.weights).max(axis=1).tolist()
    left, doublet = fit.residuals.copy(), None
    for index, height in enumerate(heights):
        centre, half = fit.parameters[index], math.exp(fit.parameters[count + index])
        reach = 3.5 * half + 1.5 * sweep.step
        places = (centre - reach, centre - 0.7 * half, centre + 0.7 * half, centre + reach)
        low, inner_low, inner_high, high = np.searchsorted(sweep.t, places).tolist()
        middle = left[inner_low:inner_high] * -math.copysign(1, fit.coefficients[index])
        if len(middle) > 2:
            run = max(len(middle) // 4, 2)
            sag = np.convolve(middle, np.full(run, 1 / run), "valid").max()
            if sag > _VALLEY * height + 2 * noise / math.sqrt(run):
                doublet = index
        if reach < 0.4 and np.abs(left[low:high]).max(initial=0) < _MISSHAPEN * height + 3 * noise:
            left[low:high] = 0.0
    return max(heights), left, doublet


def _place(sweep: Sweep, bump: Bump) -> tuple[float, float]:
    """A first guess at centre and half width, in `t`."""
    t, reach = sweep.t, bump.half_width + 1
    low, high = max(bump.point - reach, 0), min(bump.point + reach, len(t) - 1)
    step = (t.item(high) - t.item(low)) / (high - low)
    return t.item(bump.point), max(step * (bump.half_width + 0.6), 1e-5)
