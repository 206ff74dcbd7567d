"""Qubit and resonator spectroscopy: which line is the one, and can it be trusted."""

import math
from dataclasses import replace

import numpy as np

from qubitune.tasks.analysis.line_search import Spectrum, find_lines
from qubitune.tasks.analysis.refine import noise_colour, student_factor
from qubitune.tasks.analysis.result import Line, Quantity, Verdict
from qubitune.tasks.analysis.separable import Fit, inverse_gram
from qubitune.tasks.analysis.stacking import Steps
from qubitune.tasks.analysis.sweep import Judgement, Sweep, Trace

LISTED_SIGMAS = 4.5
ACCEPTED_SIGMAS = 6.5
# As a share of the full width.
MAX_CENTRE_ERROR = 0.17
_RIVAL_HEIGHT = 0.35
# Half of a transmon's anharmonicity, with room to spare.
_TWO_PHOTON_OFFSET_GHZ = (0.04, 0.26)


def judge_qubit_line(trace: Trace) -> Steps[Judgement]:
    spectrum = yield from find_lines(trace, asymmetric=False)
    return _judge(spectrum, asymmetric=False)


def judge_resonance(trace: Trace) -> Steps[Judgement]:
    """Fits the power, which is exactly a Lorentzian plus its dispersive partner for a notch, a
    peak or a reflection, however mismatched. It needs no cable delay, nor a stable phase."""
    signal = trace.signal
    is_iq = bool(signal.imag.any())
    if not is_iq and signal.real.min() < 0:
        # Decibels, or a quadrature: no magnitude to square.
        return _judge((yield from find_lines(trace, asymmetric=True)), asymmetric=True)
    magnitude = np.abs(signal)
    usual = float(np.sort(magnitude)[len(magnitude) // 2]) or 1.0
    relative = magnitude / usual
    # Noise in the power grows with the magnitude. Taking that from the neighbours keeps a
    # point's own noise out of its weight.
    padded = np.concatenate((relative[1:2], relative, relative[-2:-1]))
    weights = trace.weights / np.maximum(np.minimum(padded[2:], padded[:-2]), 0.5)
    most = float(weights.max())
    power = Trace(trace.x, relative**2 + 0j, weights / most, 2 * trace.sigma / usual / most)
    spectrum = yield from find_lines(power, asymmetric=True)
    judgement = _judge(spectrum, asymmetric=True)
    if is_iq and not judgement.lines:
        by_phase = yield from _judge_group_delay(trace)
        if by_phase.status is Verdict.SUCCESS:
            return by_phase
    sweep, fit = spectrum.sweep, spectrum.fit
    fitted = relative**2 if fit is None else sweep.level + sweep.scale * fit.curve
    curve = usual * np.sqrt(np.maximum(fitted, 0.0))
    judgement.shown = magnitude, curve, spectrum.noise * sweep.scale * usual * most / 2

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


def _judge_group_delay(trace: Trace) -> Steps[Judgement]:
    """A reflection from a resonator with no loss shows only in the phase, whose slope is a
    Lorentzian."""
    x, signal = trace.x, trace.signal / np.abs(trace.signal).max()
    reach = max(len(x) // 100, 1)
    ahead = np.minimum(np.arange(len(x)) + reach, len(x) - 1)
    behind = np.maximum(np.arange(len(x)) - reach, 0)
    steps = signal[1:] * signal[:-1].conj()
    phase = np.concatenate(([0.0], np.angle(steps * steps.sum().conj()).cumsum()))
    delay = (phase[ahead] - phase[behind]) / (ahead - behind)
    spectrum = yield from find_lines(Trace(x, delay + 0j, trace.weights), asymmetric=False)
    judgement = _judge(spectrum, asymmetric=False)
    if judgement.status is Verdict.SUCCESS:
        line, step = judgement.lines[0], spectrum.sweep.step * spectrum.sweep.span
        # The area of the line is the phase that it turns, which must be a full circle.
        if not 0.6 < abs(line.height) * line.width / step / 4 < 1.5:
            return replace(judgement, status=Verdict.NO_SIGNAL)
    return judgement


def _measure(sweep: Sweep, fit: Fit, asymmetric: bool) -> list[tuple[Line, float]]:
    """Each line with the error of its width, the most significant first."""
    count, residuals = len(fit.parameters) // 2, fit.residuals
    correlation = float(residuals[1:] @ residuals[:-1]) / max(fit.variance * fit.dof, 1e-300)
    colour = noise_colour(correlation) if correlation * math.sqrt(len(residuals)) > 1.8 else 1.0
    linear = inverse_gram(fit.jacobian[: len(fit.coefficients)]).item
    errors = [error * math.sqrt(colour) * student_factor(fit.dof) for error in fit.errors]
    lines = []
    for i in range(count):
        even, odd = fit.coefficients[i], fit.coefficients[count + i] if asymmetric else 0.0
        energy = even * even / max(linear(i, i), 1e-300)
        if asymmetric:
            energy += odd * odd / max(linear(count + i, count + i), 1e-300)
        centre, width = fit.parameters[i], 2 * math.exp(fit.parameters[count + i])
        height = math.copysign(math.hypot(even, odd), even)
        if width < sweep.step:
            # A line between two points may be fitted as far taller than anything measured.
            height *= float(fit.basis[i].max())
        line = Line(
            sweep.start + centre * sweep.span,
            errors[i] * sweep.span,
            width * sweep.span,
            height * sweep.scale,
            math.sqrt(energy / (fit.variance * colour)),
        )
        lines.append((line, errors[count + i] * line.width))
    return sorted(lines, key=lambda entry: -entry[0].significance)


def _is_two_photon(lower: Line, upper: Line) -> bool:
    """Two photons reach the second level half an anharmonicity below the qubit, and power
    broadens that line less."""
    least, most = _TWO_PHOTON_OFFSET_GHZ
    return least < upper.centre - lower.centre < most and lower.width < 0.85 * upper.width


def _judge(spectrum: Spectrum, *, asymmetric: bool) -> Judgement:
    sweep, fit = spectrum.sweep, spectrum.fit
    measured = _measure(sweep, fit, asymmetric) if fit else []
    width_errors = {line: error for line, error in measured if line.significance >= LISTED_SIGMAS}
    lines = list(width_errors)
    if not asymmetric and lines:
        first = lines[0]
        for line in lines[1:]:
            if _is_two_photon(first, line) and line.height / first.height > _RIVAL_HEIGHT:
                lines.remove(line)
                lines.insert(0, line)
                break
    step = sweep.step * sweep.span
    spikes = [
        Line(sweep.trace.x.item(index), step / 2, step, height, sigmas)
        for index, height in spectrum.spikes
        if (sigmas := abs(height) / (spectrum.noise * sweep.scale)) > ACCEPTED_SIGMAS
    ]
    if fit and lines:
        judgement = _verdict(spectrum, fit, lines, asymmetric)
        main, good = lines[0], judgement.status is Verdict.SUCCESS
        why, width_error = "" if good else judgement.reason, width_errors[main]
        resolved = main.width > step and width_error < 0.25 * main.width
        doubt = why or ("" if resolved else "Too few points lie on the line to fix its width.")
        height_error = abs(main.height) * math.hypot(
            1 / main.significance, width_error / main.width / 2
        )
        judgement.quantities = {
            "centre": Quantity(main.centre, main.centre_error, "GHz", good, why),
            "width": Quantity(main.width, width_error, "GHz", not doubt, doubt),
            "height": Quantity(main.height, height_error, "", not doubt, doubt),
        }
    elif spikes:
        judgement = Judgement(
            Verdict.UNDERSAMPLED,
            f"One point stands out, at {spikes[0].centre:.6f} GHz: a line narrower than the step, "
            "or a glitch.",
            _about(spikes[0].centre, 5 * step),
        )
    else:
        wider = _about(sweep.start + sweep.span / 2, 1.5 * sweep.span)
        judgement = Judgement(Verdict.NO_SIGNAL, "No line stands out from the background.", wider)
    judgement.sweep, judgement.fit, judgement.lines = sweep, fit, (*lines, *spikes)
    return judgement


def _verdict(spectrum: Spectrum, fit: Fit, lines: list[Line], asymmetric: bool) -> Judgement:
    sweep, main = spectrum.sweep, lines[0]
    x, step = sweep.trace.x, sweep.step * sweep.span
    closer = _about(main.centre, min(max(5 * main.width, 5 * step), 2 * sweep.span))
    height = abs(main.height) / sweep.scale
    shapes = len(fit.parameters) // 2 * (1 + asymmetric) + 2
    background = np.dot(fit.coefficients[shapes:], fit.basis[shapes:])
    swing = float(np.ptp(background)) if len(fit.basis) - shapes >= 4 else 0.0
    if swing > 1.2 * height and main.width > 0.04 * sweep.span:
        return Judgement(Verdict.NO_SIGNAL, "The background ripples, but holds no clear line.")
    if min(main.centre - x[0], x[-1] - main.centre) < max(0.5 * main.width, step):
        if main.width > 0.5 * sweep.span:
            reason = "The signal bends across the whole window: a wide line, or the background."
            return Judgement(Verdict.WINDOW_TOO_SHORT, reason, closer)
        reason = f"The line near {main.centre:.6f} GHz is cut off by the edge of the sweep."
        return Judgement(Verdict.LINE_AT_EDGE, reason, _about(main.centre, sweep.span / 2))
    if main.width > 0.45 * sweep.span:
        reason = "The line fills the window, so it cannot be told from the background."
        return Judgement(Verdict.WINDOW_TOO_SHORT, reason, closer)
    if main.significance < ACCEPTED_SIGMAS:
        reason = f"The line near {main.centre:.6f} GHz barely stands out from the noise."
        return Judgement(Verdict.LOW_SNR, reason, closer)
    low, high = np.searchsorted(x, _about(main.centre, main.width)).tolist()
    on_line = fit.residuals[low:high]
    scatter = math.sqrt(float(on_line @ on_line) / max(len(on_line), 1))
    weight = float(sweep.trace.weights[low:high].max(initial=0.0))
    if scatter > 0.12 * height * weight and scatter > 2 * spectrum.noise:
        reason = "The points on the line scatter far more than the rest: it is unstable."
        return Judgement(Verdict.POOR_FIT, reason, closer)
    rivals = [
        line
        for line in lines[1:]
        if abs(line.height) > _RIVAL_HEIGHT * abs(main.height)
        and abs(line.centre - main.centre) > 0.4 * max(main.width, step)
        and (asymmetric or not _is_two_photon(line, main))
    ]
    if rivals:
        places = ", ".join(f"{line.centre:.6f}" for line in (main, *rivals))
        return Judgement(
            Verdict.SEVERAL_PEAKS, f"Lines of like height lie at {places} GHz.", closer
        )
    if not main.centre_error <= MAX_CENTRE_ERROR * max(main.width, step):
        status = Verdict.UNDERSAMPLED if main.width < 2 * step else Verdict.LOW_SNR
        return Judgement(status, f"The line near {main.centre:.6f} GHz is poorly placed.", closer)
    return Judgement(Verdict.SUCCESS, f"One line stands out, by {main.significance:.0f} sigma.")


def _about(centre: float, reach: float) -> tuple[float, float]:
    return centre - reach, centre + reach
