"""The line of a square pulse, whose side lobes grow tall once it turns the qubit past pi."""

import math
from functools import partial

import numpy as np

from qubitune.tasks.analysis.fitting.refine import noise_colour
from qubitune.tasks.analysis.fitting.separable import Derivatives, Fit, Model, inverse_gram
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, StandardForm, even_grid
from qubitune.tasks.analysis.lines.verdict import ACCEPTED_SIGMAS, line_quantities
from qubitune.tasks.analysis.models import rabi
from qubitune.tasks.analysis.result import FitStatus, Line

# Parameters, with the centre and the length in units of the pattern's place and inverse width.
_STARTS = np.array(
    [
        (1, turns, length, 0.1)
        for turns in (0.6, 0.75, 0.9, 1.1, 1.4)
        for length in np.geomspace(1, 7, 10)
    ]
)
_LEAST_SYMMETRY = 0.8
# Of the energy of the signal: no real pulse is quite square.
_MOST_MISFIT = 0.015
_NUDGES = np.vstack((np.zeros(4), 1e-6 * np.eye(4)))


def _excited(t: Array, parameters: Array) -> Array:
    """Parameters: centre, turns, the pulse's length in inverse windows, damping over the pulse."""
    centre, turns, length, damping = (parameters[..., index, None] for index in range(4))
    return rabi(turns, (t - centre) * length, 1.0, damping)


def _shape(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    nudged = _excited(x[:, :1], parameters[:, None] + _NUDGES)
    line = nudged[:, :1]
    return np.concatenate(
        (line, x[:, 1:]), axis=1
    ), lambda c: c[:, :1] * 1e6 * (nudged[:, 1:] - line)


_PULSED = Model(_shape, [0.0, 0.3, 1.0, 0.0], [1.0, 2.0, 1e4, 1.0])


def _rows(t: Array) -> Array:
    return np.array([t, np.ones(len(t)), t - 0.5])


def _mirror(sweep: StandardForm) -> tuple[float, float] | None:
    """The place about which the trace is symmetric, and the width of what stands out there."""
    kept, even = sweep.trace.weights > 0, even_grid(min(len(sweep.t), 512))
    y = np.interp(even, sweep.t[kept], sweep.y[kept])
    y *= math.copysign(1, (y * y) @ y)
    y = np.maximum(y - np.sort(y)[len(y) // 4], 0)
    overlaps = np.convolve(y * y, y * y)
    best = int(overlaps.argmax())
    if not overlaps[best] > _LEAST_SYMMETRY * (y * y) @ (y * y):
        return None
    centre = best / (2 * len(y) - 2)
    tall = np.abs(even[y > 0.4 * y.max()] - centre)
    return centre, max(2 * float(tall.max()), 2 * sweep.step)


def judge_pulsed(sweep: StandardForm, rival: Fit) -> Steps[Assessment | None]:
    """None unless Rabi's formula fits about as well as separate lines did, with far fewer terms."""
    if (mirror := _mirror(sweep)) is None:
        return None
    centre, extent = mirror
    starts = _STARTS * [centre, 1, 1 / extent, 1]
    # Single precision is enough to choose by, and its cosine is ten times as fast.
    shapes = _excited(sweep.t.astype("f"), starts.astype("f")) * sweep.trace.weights
    shapes -= shapes.sum(axis=1, keepdims=True) / len(sweep.t)
    best = int(((shapes @ sweep.y) ** 2 / np.vecdot(shapes, shapes)).argmax())
    fit = yield from sweep.fit(_PULSED, _rows(sweep.t), starts[best].tolist(), steps=8)
    (centre, turns, length, _), height = fit.parameters, fit.coefficients[0]
    lagged = max(float(fit.residuals[1:] @ fit.residuals[:-1]), 0.0)
    colour = math.sqrt(noise_colour(lagged / (fit.variance * fit.dof)))
    sigmas = abs(height) / (
        colour * math.sqrt(fit.variance * inverse_gram(fit.jacobian[:3]).item(0))
    )
    # The first side lobes must be in the window, on both sides.
    reach = math.sqrt((math.floor(turns - 0.25) + 1.7) ** 2 - turns**2) / length
    # Two plain lines resemble a pulse of 2 pi, so against so few terms it must clearly win.
    spared = fit.dof - rival.dof
    allowed = (
        3 * spared * fit.variance + _MOST_MISFIT * sweep.energy if spared > 3 else -9 * fit.variance
    )
    if not (
        fit.rss < rival.rss + allowed
        and sigmas > 2 * ACCEPTED_SIGMAS
        and reach < min(centre, 1 - centre)
        # Lobes that do not fall off are a ripple.
        and length * max(centre, 1 - centre) > 2.5 * turns
        and length * sweep.step < 0.4
    ):
        return None
    # The lobes lie under a Lorentzian as wide as twice the Rabi rate.
    width = 2 * turns / length * sweep.span
    error = max(fit.errors[0], math.sqrt(fit.uneven_variances()[0])) * colour * sweep.span
    main = Line(sweep.start + centre * sweep.span, error, width, height * sweep.scale, sigmas)
    width_error = width * colour * fit.error_of([0, 0, 0, 0, 1 / turns, -1 / length, 0])
    return Assessment(
        FitStatus.SUCCESS,
        f"One line stands out, with the side lobes of a pulse of {2 * turns:.1f} pi.",
        quantities=line_quantities(main, width_error, sweep.step * sweep.span, ""),
        sweep=sweep,
        fit=fit,
        lines=(main,),
        model=partial(_curve_at, sweep, fit),
    )


def _curve_at(sweep: StandardForm, fit: Fit, x: Array) -> Array:
    return sweep.in_signal(_PULSED.curve(_rows(sweep.at(x).t), fit))
