"""What a fitted spectrum says of each line, and of the background around it."""

import math

import numpy as np

from qubitune.tasks.analysis.fitting.refine import noise_colour, student_factor
from qubitune.tasks.analysis.fitting.separable import Fit, inverse_gram
from qubitune.tasks.analysis.fitting.stacking import Array
from qubitune.tasks.analysis.fitting.standard_form import even_grid
from qubitune.tasks.analysis.fitting.wander import sigmas_over_wander
from qubitune.tasks.analysis.lines.model import line_shapes
from qubitune.tasks.analysis.lines.search import Spectrum, scatter_on_line
from qubitune.tasks.analysis.result import Line

# Half of a transmon's anharmonicity, with room to spare.
_TWO_PHOTON_OFFSET_GHZ = (0.04, 0.26)
# A weaker ripple may only have been fitted to a walk, which it would make look smaller.
_CLEAR_RIPPLE_SIGMAS = 6.0


def measure_lines(spectrum: Spectrum, fit: Fit, asymmetric: bool) -> list[tuple[Line, float]]:
    """Each line with the error of its width, the most significant first."""
    sweep, count, residuals = spectrum.sweep, len(fit.parameters) // 2, fit.residuals
    correlation = float(residuals[1:] @ residuals[:-1]) / max(fit.variance * fit.dof, 1e-300)
    colour = noise_colour(correlation) if correlation * math.sqrt(len(residuals)) > 1.8 else 1.0
    # A qubit on resonance adds noise of its own.
    errors = np.maximum(fit.errors, np.sqrt(fit.uneven_variances())).tolist()
    errors = [error * math.sqrt(colour) * student_factor(fit.dof) for error in errors]
    # A line counts only for what a curved background could not explain as well.
    shapes, weights = count * (1 + asymmetric), sweep.trace.weights
    rows = fit.jacobian[: len(fit.coefficients)]
    if len(rows) == shapes + 2:
        rows = np.concatenate((rows, [sweep.t**2 * weights]))
    inverse = inverse_gram(rows)
    sizes, entry = (inverse @ (rows @ (sweep.y * weights))).tolist(), inverse.item
    # A background that needed more than a slope is not known exactly, least of all under a line.
    extra = np.dot(fit.coefficients[shapes + 3 :], fit.basis[shapes + 3 :])
    swing = float(np.ptp(extra)) if len(fit.basis) > shapes + 3 else 0.0
    lines = []
    for i in range(count):
        even, odd = fit.coefficients[i], fit.coefficients[count + i] if asymmetric else 0.0
        energy = sizes[i] ** 2 / max(entry(i, i), 1e-300)
        if asymmetric:
            j, shared = count + i, entry(i, count + i) / max(entry(i, i), 1e-300)
            alone = max(entry(j, j) - shared * entry(i, j), 1e-300)
            energy += (sizes[j] - shared * sizes[i]) ** 2 / alone - 2 * fit.variance
        centre, width = fit.parameters[i], 2 * math.exp(fit.parameters[count + i])
        height = math.copysign(math.hypot(even, odd), even)
        if width < sweep.step:
            # A line between two points may be fitted as far taller than anything measured.
            height *= float(fit.basis[i].max())
        if asymmetric:
            # Where few points carry the extra scatter, the fit has taken up much of it.
            low, high = sweep.t.searchsorted((centre - width, centre + width)).tolist()
            if (scatter := scatter_on_line(residuals[low:high], spectrum.noise)) > spectrum.noise:
                errors[i] = max(errors[i], 1.3 * fit.errors[i] * scatter / math.sqrt(fit.variance))
        line = Line(
            sweep.start + centre * sweep.span,
            math.hypot(errors[i], asymmetric * 0.08 * width * min(swing / (abs(height) + 1e-12), 1))
            * sweep.span,
            width * sweep.span,
            height * sweep.scale,
            math.sqrt(max(energy, 0.0) / (fit.variance * colour)),
        )
        lines.append((line, errors[count + i] * line.width))
    return sorted(lines, key=lambda entry: -entry[0].significance)


def is_two_photon(lower: Line, upper: Line) -> bool:
    """Two photons reach the second level half an anharmonicity below the qubit, and power
    broadens that line less."""
    least, most = _TWO_PHOTON_OFFSET_GHZ
    alike = lower.height * upper.height > 0 and lower.width < 0.85 * upper.width
    return alike and least < upper.centre - lower.centre < most


def clutter_beside(spectrum: Spectrum, fit: Fit, main: Line, asymmetric: bool) -> float:
    """How far the background, without its white noise, bends over the width of the main line."""
    sweep = spectrum.sweep
    weights, points = sweep.trace.weights, len(sweep.t)
    shapes, rest = line_shapes(fit, asymmetric), sweep.y
    for shape, centre, log_width in zip(
        shapes, fit.parameters, fit.parameters[len(shapes) :], strict=False
    ):
        line = main._replace(
            centre=sweep.start + centre * sweep.span, width=2 * math.exp(log_width) * sweep.span
        )
        partner = not asymmetric and is_two_photon(line, main) and shape.sum() * main.height > 0
        if line.centre == main.centre or partner:
            rest = rest - shape
    if spectrum.ripple is not None and len(shapes) == 1:
        # A steady ripple is known under the line as well, so it counts for less.
        rest = rest - 0.5 * np.dot(fit.coefficients[spectrum.ripple], fit.basis[spectrum.ripple])
    if sweep.trace.glitches or not sweep.evenly_spaced:
        rest = np.interp(even_grid(points), sweep.t[weights > 0], rest[weights > 0])
    far = points // 6
    near = min(max(round(2 * main.width / sweep.span * points), 2), far)
    # Of a line's height, this much shows as a bend between points that far apart.
    shown = 1 / (1 + (main.width / sweep.span * points / (2 * near)) ** 2)
    return max(_slow_bend(rest, near) / shown, 0.6 * _slow_bend(rest, far))


def sigmas_over_background(spectrum: Spectrum, fit: Fit, main: Line, asymmetric: bool) -> float:
    """The main line's significance, if the background is a random walk."""
    sweep, shapes = spectrum.sweep, line_shapes(fit, asymmetric)
    centres = sweep.start + np.array(fit.parameters[: len(shapes)]) * sweep.span
    shape = shapes[np.abs(centres - main.centre).argmin()]
    y = np.where(sweep.trace.weights > 0, sweep.y, fit.curve) - shapes.sum(axis=0) + shape
    if spectrum.ripple is not None:
        ripple = np.dot(fit.coefficients[spectrum.ripple], fit.basis[spectrum.ripple])
        if sigmas_over_wander(y - shape, ripple) > _CLEAR_RIPPLE_SIGMAS:
            y -= ripple
    return sigmas_over_wander(y, shape)


def _slow_bend(y: Array, lag: int) -> float:
    bends = y[lag:-lag] - (y[: -2 * lag] + y[2 * lag :]) / 2
    shared, whole = float(bends[1:] @ bends[:-1]), float(bends @ bends)
    return math.sqrt(max(shared - whole / math.sqrt(len(bends)), 0.0) / len(bends))


def jumps_about(spectrum: Spectrum) -> bool:
    """A narrow line, or a glitch, is one sharp turn. Several close together are a resonator
    that switches between two states."""
    y, weights = spectrum.sweep.y, spectrum.sweep.trace.weights
    steps = (y[1:] - y[:-1]) * np.maximum(weights[1:], weights[:-1])
    sharp = np.abs(steps) > max(4 * spectrum.noise, 0.15)
    turns = np.flatnonzero(sharp[1:] & sharp[:-1] & (steps[1:] * steps[:-1] < 0))
    return len(turns) > 2 and bool((turns[2:] - turns[:-2]).min() < len(steps) / 6)
