"""Qubit and resonator spectroscopy: the signal in which each looks for lines."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, Shown
from qubitune.tasks.analysis.lines.circle import judge_circle
from qubitune.tasks.analysis.lines.pulsed import judge_pulsed
from qubitune.tasks.analysis.lines.search import find_lines
from qubitune.tasks.analysis.lines.verdict import judge_lines
from qubitune.tasks.analysis.result import FitStatus, Line

_MAY_SHOW_IN_PHASE = (
    FitStatus.NO_SIGNAL,
    FitStatus.LOW_SNR,
    FitStatus.WINDOW_TOO_SHORT,
    FitStatus.POOR_FIT,
)
_FAINT_SIGMAS = 15.0
# What instruments report, and the least swing at which the logarithm bends a line.
_DECIBELS, _LEAST_DECIBELS = (-200.0, 60.0), 1.0
# In chi-squared.
_SETTLED = 20.0


def judge_qubit_line(trace: RawTrace) -> Steps[Assessment]:
    spectrum = yield from find_lines(trace, asymmetric=False)
    judgement = judge_lines(spectrum, asymmetric=False)
    # Side lobes pass for further lines, or for a ripple.
    is_lobed = spectrum.ripple_size > 0.1 or judgement.status is FitStatus.SEVERAL_PEAKS
    if spectrum.fit and (
        is_lobed or (judgement.status is not FitStatus.SUCCESS and spectrum.tones)
    ):
        return (yield from judge_pulsed(spectrum.sweep, spectrum.fit)) or judgement
    return judgement


def judge_resonance(trace: RawTrace) -> Steps[Assessment]:
    signal = trace.signal
    if not signal.imag.any():
        return (yield from _judge_one_column(trace))
    judgement = yield from _judge_power(trace)
    is_faint = (
        judgement.status is FitStatus.SUCCESS and judgement.lines[0].significance < _FAINT_SIGMAS
    )
    if (is_faint or judgement.status in _MAY_SHOW_IN_PHASE) and judgement.sweep:
        spared = trace._replace(weights=trace.weights * (judgement.sweep.trace.weights > 0))
        if circle := (yield from judge_circle(spared)):
            return replace(circle, sweep=judgement.sweep)
    return judgement


def _judge_one_column(trace: RawTrace) -> Steps[Assessment]:
    """It may be a magnitude, a quadrature or decibels, and each gives an asymmetric line another
    centre. The reading whose curve passes closer to the points is the right one."""
    values = trace.signal.real
    low, high = float(values.min()), float(values.max())
    if low >= 0:
        plain = yield from _judge_power(trace)
    else:
        plain = judge_lines((yield from find_lines(trace, asymmetric=True)), asymmetric=True)
    if not (_DECIBELS[0] < low < high - _LEAST_DECIBELS and high < _DECIBELS[1]):
        return plain
    linear = 10 ** (values / 20)
    slope = linear * (math.log(10) / 20)
    weights = trace.weights * slope.min() / slope if trace.sigma else trace.weights
    logarithmic = yield from _judge_power(
        RawTrace(trace.x, linear + 0j, weights, trace.sigma * slope.min())
    )
    if plain.model is None or logarithmic.model is None:
        return plain
    # Twice the logarithm of each reading's likelihood, with white noise in its own units.
    cost = len(values) * _log_scatter(values - plain.model(trace.x))
    cost_in_db = len(values) * _log_scatter(linear - logarithmic.model(trace.x))
    cost_in_db -= 2 * float(np.log(slope).sum())
    # Decibels are usually negative, and a magnitude never is.
    lead = cost - cost_in_db + (_SETTLED if high < 0 else -_SETTLED) / 2
    best, other = (logarithmic, plain) if lead > 0 else (plain, logarithmic)
    if best is logarithmic:
        best.reason += " The signal is read as decibels."
    if abs(lead) < _SETTLED and best.status is FitStatus.SUCCESS and "centre" in other.quantities:
        centre = best.quantities["centre"]
        error = math.hypot(centre.error, (centre.value - other.quantities["centre"].value) / 2)
        best.quantities = {**best.quantities, "centre": centre._replace(error=error)}
    return best


def _log_scatter(residuals: Array) -> float:
    """Of the mean distance, which a glitch sways less than it does the mean square."""
    return 2 * math.log(float(np.abs(residuals).mean()) + 1e-300)


def _judge_power(trace: RawTrace) -> Steps[Assessment]:
    """The power is exactly a Lorentzian plus its dispersive partner for a notch, a peak or a
    reflection, however mismatched. It needs no cable delay, nor a stable phase."""
    magnitude = np.abs(trace.signal)
    usual = float(np.sort(magnitude)[len(magnitude) // 2]) or 1.0
    relative = magnitude / usual
    # Noise in the power grows with the magnitude. Taking that from the neighbours keeps a
    # point's own noise out of its weight.
    padded = np.concatenate((relative[1:2], relative, relative[-2:-1]))
    weights = trace.weights / np.maximum(np.minimum(padded[2:], padded[:-2]), 0.5)
    most = float(weights.max())
    power = RawTrace(trace.x, relative**2 + 0j, weights / most, 2 * trace.sigma / usual / most)
    spectrum = yield from find_lines(power, asymmetric=True)
    judgement = judge_lines(spectrum, asymmetric=True)
    sweep, fit = spectrum.sweep, spectrum.fit
    fitted = relative**2 if fit is None else sweep.level + sweep.scale * fit.curve
    curve = usual * np.sqrt(np.maximum(fitted, 0.0))
    judgement.shown = Shown(
        magnitude, curve if fit else None, spectrum.noise * sweep.scale * usual * most / 2
    )
    judgement.model = judgement.model and partial(_magnitude_at, judgement.model, usual)

    def in_magnitude(line: Line) -> Line:
        index = min(int(trace.x.searchsorted(line.centre)), len(curve) - 1)
        there = float(fitted[index])
        top = there - line.height * (line.height > 0) + abs(line.height)
        rise = math.sqrt(max(top, 0.0)) - math.sqrt(max(top - abs(line.height), 0.0))
        return line._replace(height=math.copysign(rise, line.height) * usual)

    judgement.lines = tuple(in_magnitude(line) for line in judgement.lines)
    if height := judgement.quantities.get("height"):
        value = judgement.lines[0].height
        height = height._replace(value=value, error=abs(value) / judgement.lines[0].significance)
        judgement.quantities = {**judgement.quantities, "height": height}
    return judgement


def _magnitude_at(power_at: Callable[[Array], Array], usual: float, x: Array) -> Array:
    return usual * np.sqrt(np.maximum(power_at(x), 0.0))
