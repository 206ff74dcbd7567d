"""Qubit and resonator spectroscopy: the signal in which each looks for lines."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, Shown
from qubitune.tasks.analysis.lines.search import find_lines
from qubitune.tasks.analysis.lines.verdict import judge_lines
from qubitune.tasks.analysis.result import Line, Verdict


def judge_qubit_line(trace: RawTrace) -> Steps[Assessment]:
    spectrum = yield from find_lines(trace, asymmetric=False)
    return judge_lines(spectrum, asymmetric=False)


def judge_resonance(trace: RawTrace) -> Steps[Assessment]:
    """Fits the power, which is exactly a Lorentzian plus its dispersive partner for a notch, a
    peak or a reflection, however mismatched. It needs no cable delay, nor a stable phase."""
    signal = trace.signal
    is_iq = bool(signal.imag.any())
    if not is_iq and signal.real.min() < 0:
        # Decibels, or a quadrature: no magnitude to square.
        return judge_lines((yield from find_lines(trace, asymmetric=True)), asymmetric=True)
    magnitude = np.abs(signal)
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
    if is_iq and not judgement.lines:
        by_phase = yield from _judge_group_delay(trace)
        if by_phase.status is Verdict.SUCCESS:
            return by_phase
    sweep, fit = spectrum.sweep, spectrum.fit
    fitted = relative**2 if fit is None else sweep.level + sweep.scale * fit.curve
    curve = usual * np.sqrt(np.maximum(fitted, 0.0))
    judgement.shown = Shown(
        magnitude, curve if fit else None, spectrum.noise * sweep.scale * usual * most / 2
    )
    judgement.model = judgement.model and partial(_magnitude_at, judgement.model, usual)

    def in_magnitude(line: Line) -> Line:
        index = min(int(np.searchsorted(trace.x, line.centre)), len(curve) - 1)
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


def _judge_group_delay(trace: RawTrace) -> Steps[Assessment]:
    """A reflection from a resonator with no loss shows only in the phase, whose slope is a
    Lorentzian."""
    x, signal = trace.x, trace.signal / np.abs(trace.signal).max()
    reach = max(len(x) // 100, 1)
    ahead = np.minimum(np.arange(len(x)) + reach, len(x) - 1)
    behind = np.maximum(np.arange(len(x)) - reach, 0)
    steps = signal[1:] * signal[:-1].conj()
    phase = np.concatenate(([0.0], np.angle(steps * steps.sum().conj()).cumsum()))
    delay = (phase[ahead] - phase[behind]) / (ahead - behind)
    spectrum = yield from find_lines(RawTrace(x, delay + 0j, trace.weights), asymmetric=False)
    judgement = judge_lines(spectrum, asymmetric=False)
    if judgement.status is Verdict.SUCCESS:
        line, step = judgement.lines[0], spectrum.sweep.step * spectrum.sweep.span
        # The area of the line is the phase that it turns, which must be a full circle.
        if not 0.6 < abs(line.height) * line.width / step / 4 < 1.5:
            return replace(judgement, status=Verdict.NO_SIGNAL)
    return judgement
