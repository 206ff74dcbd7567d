"""Finds the lines of a spectrum, and the background under them.

The model grows one feature at a time, always by the one that explains most of what is left: a
line, a ripple, or more curvature. A spike of one point is left out.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.bumps import Bump, is_spike, point_noise, strongest_bump
from qubitune.tasks.analysis.fitting.periodogram import UNDAMPED, Tone, strongest_tone
from qubitune.tasks.analysis.fitting.separable import Fit, Model, evidence
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import RawTrace, StandardForm, standardise
from qubitune.tasks.analysis.lines.model import (
    Background,
    background_degree,
    hidden_ripple,
    line_shapes,
    lines_at,
    lines_model,
)
from qubitune.tasks.analysis.waves import wave_model

_MAX_LINES = 8
_MAX_FEATURES = 12
# The search over place and width finds 3.5 sigma in plain noise.
_FEATURE_SIGMAS = 4.5
# A feature this much lower than the main line neither rivals it nor moves it.
_NEGLIGIBLE = 0.06
_SLIGHT = 0.01
_MISSHAPEN = 0.4
_VALLEY = 0.12
_FEWEST_FOR_SCATTER = 5
# One crest of a ripple looks like a line, and the lines fitted so far have taken up part of it.
_RIPPLE_FIRST = 0.4


@dataclass(slots=True)
class Spectrum:
    sweep: StandardForm
    fit: Fit | None
    """Parameters: each line's centre, then the log of each half width. Coefficients: each
    line's height, then each one's asymmetry if it has one, then the background."""
    noise: float
    """From point to point, so without any slow structure."""
    spikes: list[tuple[int, float]]
    """Index and height."""
    ripple: slice | None = None
    """The coefficients of a ripple of three periods or more."""
    is_only_ripple: bool = False
    sigmas_over_ripple: float = math.inf
    """How much better wide lines fit than a standing wave alone."""
    tones: tuple[Tone, ...] = ()
    """What the background grew by."""

    @property
    def ripple_size(self) -> float:
        return math.sqrt(2 * sum(tone.gain for tone in self.tones) / len(self.sweep.t))

    def curve_at(self, fit: Fit, asymmetric: bool, x: Array) -> Array:
        return self.sweep.in_signal(lines_at(self.sweep.at(x).t, fit, self.tones, asymmetric))


def find_lines(trace: RawTrace, *, asymmetric: bool) -> Steps[Spectrum]:
    spikes: list[tuple[int, float]] = []
    while True:
        sweep = yield from standardise(trace)
        points = (sweep.y + 1j * sweep.across) * trace.weights
        for index in trace.glitches:
            points[index] = points[index - 1 if index else 1]
        bump = yield from strongest_bump(points)
        if sweep.across_energy > 0 and bump.strength > 0:
            # A narrow line is too few points to set the axis of greatest spread.
            sweep, points, bump = _turned(sweep, points, bump)
        y = points.real
        (noise,) = yield point_noise, (y,)
        spectrum = Spectrum(sweep, None, max(noise, math.sqrt(sweep.least_variance)), spikes)
        spike = yield from _grow(spectrum, y, bump, asymmetric)
        if spike is None:
            yield from _compare_with_a_ripple(spectrum)
            return spectrum
        spikes.append((spike.point, spike.height.real * sweep.scale))
        trace = trace.without(spike.point)


def _compare_with_a_ripple(spectrum: Spectrum) -> Steps[None]:
    """One trough of a standing wave between two crests is a fair likeness of a wide line."""
    sweep, fit = spectrum.sweep, spectrum.fit
    if fit is None or min(fit.parameters[len(fit.parameters) // 2 :]) < math.log(0.03):
        return
    tone = yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, UNDAMPED)
    ramp = (sweep.t - 0.5) * sweep.trace.weights
    bent = sweep.energy - float(ramp @ (sweep.y * sweep.trace.weights)) ** 2 / float(ramp @ ramp)
    # The search misses the best wave's gain by a tenth at most, so no fit would bring it close.
    if bent - 1.1 * tone.gain > 2 * fit.rss + 50 * fit.variance:
        return
    x = np.array([1j * sweep.t, np.ones(len(sweep.t)), sweep.t])
    ripple = yield from sweep.fit(wave_model(1), x, [tone.omega], steps=4)
    spectrum.sigmas_over_ripple = evidence(ripple, fit)
    # Under one period, the lines' verdict says more: a wide line, or one at the edge.
    spectrum.is_only_ripple = ripple.parameters[0] > math.tau and spectrum.sigmas_over_ripple < 3


def _turned(
    sweep: StandardForm, points: NDArray[Any], bump: Bump
) -> tuple[StandardForm, NDArray[Any], Bump]:
    turn = abs(bump.height) / bump.height
    y = sweep.y * turn.real - sweep.across * turn.imag
    weighted = y * sweep.trace.weights
    turned = replace(sweep, y=y, level=0.0, energy=float(weighted @ weighted))
    return turned, points * turn, bump._replace(height=abs(bump.height))


def _grow(spectrum: Spectrum, left: Array, bump: Bump, asymmetric: bool) -> Steps[Bump | None]:
    """Fills in `spectrum.fit`, or returns a spike to leave out."""
    sweep, noise = spectrum.sweep, spectrum.noise
    t, weights = sweep.t, sweep.trace.weights
    background, least = Background(t, background_degree(asymmetric)), (_FEATURE_SIGMAS * noise) ** 2
    centres: list[float] = []
    widths: list[float] = []
    tallest, doublet = 0.0, None
    for _ in range(_MAX_FEATURES):
        fit = spectrum.fit
        clear = bump.strength**2 > least and abs(bump.height) > _NEGLIGIBLE * tallest
        if clear and is_spike(left, bump, noise):
            if sweep.trace.can_spare_a_point and weights[bump.point]:
                return bump
            if fit is not None:
                break
        absorbed = False
        if fit is not None and doublet is None and left[1:] @ left[:-1] > 0.3 * least:
            tone = yield from strongest_tone(sweep, left, UNDAMPED)
            if asymmetric and not background.rippled:
                tone = hidden_ripple(sweep, fit, noise, tone.gain) or tone
            swing = math.sqrt(2 * max(tone.gain, 0.0) / len(t))
            rival = clear * _RIPPLE_FIRST * bump.strength**2
            if tone.gain > max(least, rival) and swing > _SLIGHT * tallest:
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
        model, x = lines_model(count, asymmetric), np.array([t, *background.rows])
        richer = yield from sweep.fit(model, x, more_centres + more_widths)
        if fit is None:
            richer = yield from _second_opinion(spectrum, richer, model, x)
        elif not fit.rss - richer.rss > 0.6 * least:
            if doublet is None:
                break
            doublet = None
            continue
        spectrum.fit, spectrum.tones = richer, background.tones
        if background.fast_ripple_at is not None:
            first = count * (1 + asymmetric) + background.fast_ripple_at
            spectrum.ripple = slice(first, first + 2)
        if spike := _line_of_one_point(spectrum, richer, asymmetric):
            return spike
        if count == _MAX_LINES or richer.dof < 8:
            break
        centres, widths = richer.parameters[:count], richer.parameters[count:]
        tallest, left, doublet = _beside_the_lines(spectrum, richer, asymmetric)
        bump = yield from strongest_bump(left)
    return None


def _second_opinion(spectrum: Spectrum, fit: Fit, model: Model, x: Array) -> Steps[Fit]:
    """Beside a wide line, the filter can prefer the flat stretch at the window's edge. Then the
    point furthest from the median is a better start."""
    sweep, (centre, log_half) = spectrum.sweep, fit.parameters
    if (0.1 < centre < 0.9 and log_half < -2.3) or fit.variance < 1.3 * spectrum.noise**2:
        return fit
    away = (sweep.y - np.sort(sweep.y)[len(sweep.y) // 2]) * (sweep.trace.weights > 0)
    furthest = np.abs(away[2:] + away[1:-1] + away[:-2]).argmax() + 1
    other = yield from sweep.fit(model, x, [float(sweep.t[furthest]), -2.5])
    return other if other.rss < fit.rss else fit


def _line_of_one_point(spectrum: Spectrum, fit: Fit, asymmetric: bool) -> Bump | None:
    """On the flank of a line, a spike passes for a line of its own until both are fitted."""
    sweep, count = spectrum.sweep, len(fit.parameters) // 2
    if count == 1 or min(fit.parameters[count:]) > math.log(0.5 * sweep.step):
        return None
    for shape in line_shapes(fit, asymmetric) * sweep.trace.weights:
        runner_up, top = np.argsort(np.abs(shape))[-2:].tolist()
        is_lone = abs(shape[runner_up]) < 4 * spectrum.noise < 0.5 * abs(shape[top])
        if is_lone and sweep.trace.can_spare_a_point:
            return Bump(top, 0, float(shape[top]), abs(shape[top]))
    return None


def _beside_the_lines(
    spectrum: Spectrum, fit: Fit, asymmetric: bool
) -> tuple[float, Array, int | None]:
    """The tallest line's height, the residuals in which to look for more, and a line to split.

    Real lines are not quite Lorentzian, so a modest misfit on one is blanked out. A valley in its
    middle is not: that is two lines.
    """
    sweep, count = spectrum.sweep, len(fit.parameters) // 2
    heights = np.abs(line_shapes(fit, asymmetric) * sweep.trace.weights).max(axis=1).tolist()
    left, doublet = fit.residuals.copy(), None
    for index, height in enumerate(heights):
        centre, half = fit.parameters[index], math.exp(fit.parameters[count + index])
        reach = 3.5 * half + 1.5 * sweep.step
        places = (centre - reach, centre - 0.7 * half, centre + 0.7 * half, centre + reach)
        low, inner_low, inner_high, high = sweep.t.searchsorted(places).tolist()
        noise = spectrum.noise
        if asymmetric:
            noise = scatter_on_line(left[inner_low:inner_high], noise)
        middle = left[inner_low:inner_high] * -math.copysign(1, fit.coefficients[index])
        if len(middle) > 2:
            run = max(len(middle) // 4, 2)
            sag = np.convolve(middle, np.full(run, 1 / run), "valid").max()
            if sag > _VALLEY * height + (2 if noise == spectrum.noise else 3) * noise / math.sqrt(
                run
            ):
                doublet = index
        if reach < 0.4 and np.abs(left[low:high]).max(initial=0) < _MISSHAPEN * height + 3 * noise:
            left[low:high] = 0.0
        elif noise > spectrum.noise:
            left[low:high] *= spectrum.noise / noise
    return max(heights), left, doublet


def scatter_on_line(residuals: Array, usual: float) -> float:
    """A resonator whose frequency jitters is noisier than its background. A misfit is smooth."""
    if len(residuals) < _FEWEST_FOR_SCATTER:
        return usual
    bends = residuals[2:] - 2 * residuals[1:-1] + residuals[:-2]
    scatter = math.sqrt(float(bends @ bends) / (6 * len(bends)))
    return scatter if scatter > 2 * usual else usual


def _place(sweep: StandardForm, bump: Bump) -> tuple[float, float]:
    """A first guess at centre and half width, in `t`."""
    t, reach = sweep.t, bump.half_width + 1
    low, high = max(bump.point - reach, 0), min(bump.point + reach, len(t) - 1)
    step = (t.item(high) - t.item(low)) / (high - low)
    # The filter answers most to a run that takes in the line's skirts too.
    return t.item(bump.point), max(step * (0.5 * bump.half_width + 0.6), 1e-5)
