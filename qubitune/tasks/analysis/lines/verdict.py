"""Which line is the one, and can it be trusted."""

import math
from functools import partial

import numpy as np

from qubitune.tasks.analysis.fitting.separable import Fit
from qubitune.tasks.analysis.fitting.standard_form import Assessment
from qubitune.tasks.analysis.lines.measures import (
    clutter_beside,
    is_two_photon,
    jumps_about,
    measure_lines,
    sigmas_over_background,
)
from qubitune.tasks.analysis.lines.model import line_shapes
from qubitune.tasks.analysis.lines.search import Spectrum
from qubitune.tasks.analysis.result import FitStatus, Line, Quantity

LISTED_SIGMAS = 5.0
ACCEPTED_SIGMAS = 6.5
# As a share of the full width.
MAX_CENTRE_ERROR = 0.14
_RIVAL_HEIGHT = 0.35
# As a share of the window.
WIDEST = 0.45
_WIDEST_IF_DEEP = 0.9
# Of the highest power. A standing wave of 20 % in amplitude reaches 0.56.
_DEEP = 0.6
# Of the line's height.
_MOST_SCATTER = 0.25
_ABOVE_CLUTTER = 3.5
# No random walk that bends so little makes such a line, so it need not be tried.
_FAR_ABOVE_CLUTTER = 12.0
# The search over place and width finds 4 sigma in a random walk.
_SIGMAS_OVER_WANDER = 4.5


def judge_lines(spectrum: Spectrum, *, asymmetric: bool) -> Assessment:
    sweep, fit = spectrum.sweep, spectrum.fit
    measured = measure_lines(spectrum, fit, asymmetric) if fit else []
    width_errors = {line: error for line, error in measured if line.significance >= LISTED_SIGMAS}
    # Beside a narrower line, one as wide as the window is background.
    lines = [line for line in width_errors if line.width < WIDEST * sweep.span]
    lines = lines or list(width_errors)
    if not asymmetric and lines:
        first = lines[0]
        for line in lines[1:]:
            if is_two_photon(first, line) and line.height / first.height > _RIVAL_HEIGHT:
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
        why = "" if judgement.status is FitStatus.SUCCESS else judgement.reason
        judgement.quantities = line_quantities(lines[0], width_errors[lines[0]], step, why)
    elif spikes:
        judgement = _one_point(spikes[0].centre, step)
    else:
        wider = _about(sweep.start + sweep.span / 2, 1.5 * sweep.span)
        judgement = Assessment(
            FitStatus.NO_SIGNAL, "No line stands out from the background.", wider
        )
    judgement.sweep, judgement.fit, judgement.lines = sweep, fit, (*lines, *spikes)
    judgement.model = partial(spectrum.curve_at, fit, asymmetric) if fit else None
    return judgement


def line_quantities(line: Line, width_error: float, step: float, why: str) -> dict[str, Quantity]:
    resolved = line.width > step and width_error < 0.25 * line.width
    doubt = why or ("" if resolved else "Too few points lie on the line to fix its width.")
    share = math.hypot(1 / line.significance, width_error / line.width / 2)
    return {
        "centre": Quantity(line.centre, line.centre_error, "GHz", not why, why),
        "width": Quantity(line.width, width_error, "GHz", not doubt, doubt),
        "height": Quantity(line.height, abs(line.height) * share, "", not doubt, doubt),
    }


def _verdict(spectrum: Spectrum, fit: Fit, lines: list[Line], asymmetric: bool) -> Assessment:
    sweep, main = spectrum.sweep, lines[0]
    x, step = sweep.trace.x, sweep.step * sweep.span
    closer = _about(main.centre, min(max(5 * main.width, 5 * step), 2 * sweep.span))
    height = abs(main.height) / sweep.scale
    low, high = x.searchsorted(_about(main.centre, main.width)).tolist()
    on_line = fit.residuals[low:high] / np.maximum(sweep.trace.weights[low:high], 1e-9)
    scatter = math.sqrt(float(on_line @ on_line) / max(len(on_line), 1))
    is_simple = len(fit.parameters) == 2 and scatter < max(
        _MOST_SCATTER * height, 1.4 * spectrum.noise
    )
    is_deep = asymmetric and is_simple and _is_wide_and_deep(spectrum, fit, main, scatter)
    # The wider a line, the more easily a drift can pass for it.
    is_faint = main.significance < ACCEPTED_SIGMAS * max(1.0, main.width / (0.14 * sweep.span))
    if (is_faint or not is_simple) and jumps_about(spectrum):
        return Assessment(
            FitStatus.POOR_FIT, "The points jump between branches, and follow no one line."
        )
    if min(main.centre - x[0], x[-1] - main.centre) < max(0.5 * main.width, step):
        if main.width > 0.5 * sweep.span:
            reason = "The signal bends across the whole window: a wide line, or the background."
            return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, closer)
        reason = f"The line near {main.centre:.6f} GHz is cut off by the edge of the sweep."
        return Assessment(FitStatus.LINE_AT_EDGE, reason, _about(main.centre, sweep.span / 2))
    if main.width > (_WIDEST_IF_DEEP if is_deep else WIDEST) * sweep.span:
        reason = "The line fills the window, so it cannot be told from the background."
        return Assessment(FitStatus.WINDOW_TOO_SHORT, reason, closer)
    weight = float(sweep.trace.weights[low:high].max(initial=0.0))
    if scatter > _MOST_SCATTER * height and scatter * weight > 2 * spectrum.noise:
        reason = "The points on the line scatter far more than the rest: it is unstable."
        return Assessment(FitStatus.POOR_FIT, reason, closer)
    if is_faint and not is_deep:
        reason = f"The line near {main.centre:.6f} GHz barely stands out from the noise."
        return Assessment(FitStatus.LOW_SNR, reason, closer)
    rivals = [
        line
        for line in lines[1:]
        if (
            abs(line.height) > _RIVAL_HEIGHT * abs(main.height)
            # However tall, a line of two points may be a burst of interference.
            or (main.width < 2.5 * step < line.width and line.significance > ACCEPTED_SIGMAS)
        )
        and abs(line.centre - main.centre) > 0.7 * max(min(main.width, line.width), step)
        and (asymmetric or not is_two_photon(line, main))
    ]
    if rivals:
        places = ", ".join(f"{line.centre:.6f}" for line in (main, *rivals))
        return Assessment(
            FitStatus.SEVERAL_PEAKS, f"Lines of like height lie at {places} GHz.", closer
        )
    clutter = clutter_beside(spectrum, fit, main, asymmetric)
    if not is_deep and (
        height < _ABOVE_CLUTTER * min(1 + 4 * main.width / sweep.span, 1.8) * clutter
        or spectrum.is_only_ripple
        or (
            (height < _FAR_ABOVE_CLUTTER * max(clutter, spectrum.noise))
            and sigmas_over_background(spectrum, fit, main, asymmetric) < _SIGMAS_OVER_WANDER
        )
    ):
        reason = "The background wanders or ripples about as much as any line stands out."
        return Assessment(FitStatus.NO_SIGNAL, reason)
    if main.width < 1.5 * step:
        runner_up = np.sort(np.abs(line_shapes(fit, asymmetric).sum(axis=0)))[-2]
        if runner_up < 3 * max(spectrum.noise, clutter):
            return _one_point(main.centre, step)
    after = int(x.searchsorted(main.centre))
    if x[after] - x[after - 1] > max(1.5 * step, main.width):
        return Assessment(FitStatus.UNDERSAMPLED, "The line falls in a gap of the sweep.", closer)
    if not main.centre_error <= MAX_CENTRE_ERROR * max(main.width, step):
        status = FitStatus.UNDERSAMPLED if main.width < 2 * step else FitStatus.LOW_SNR
        return Assessment(status, f"The line near {main.centre:.6f} GHz is poorly placed.", closer)
    return Assessment(FitStatus.SUCCESS, f"One line stands out, by {main.significance:.0f} sigma.")


def _is_wide_and_deep(spectrum: Spectrum, fit: Fit, line: Line, scatter: float) -> bool:
    """A resonance that leaves no background in view is still one, if no background swings that
    far, or no standing wave has its shape."""
    sweep = spectrum.sweep
    height = abs(line.height) / sweep.scale
    if line.width < 0.2 * sweep.span or spectrum.ripple_size > 0.05 * height:
        return False
    power = sweep.in_signal(fit.curve)
    swing = 1 - float(power.min()) / max(float(power.max()), 1e-300)
    is_unlike_a_wave = spectrum.sigmas_over_ripple > ACCEPTED_SIGMAS and scatter < 0.04 * height
    return swing > (_DEEP / 2 if is_unlike_a_wave else _DEEP)


def _one_point(centre: float, step: float) -> Assessment:
    reason = (
        f"One point stands out, at {centre:.6f} GHz: a line narrower than the step, or a glitch."
    )
    return Assessment(FitStatus.UNDERSAMPLED, reason, _about(centre, 5 * step))


def _about(centre: float, reach: float) -> tuple[float, float]:
    return centre - reach, centre + reach
