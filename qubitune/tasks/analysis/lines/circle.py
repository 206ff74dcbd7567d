"""A resonance fitted in the IQ plane, for when its magnitude alone says too little."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.refine import noise_colour
from qubitune.tasks.analysis.fitting.separable import Derivatives, Model, descend
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, Shown
from qubitune.tasks.analysis.lines.verdict import MAX_CENTRE_ERROR, WIDEST, line_quantities
from qubitune.tasks.analysis.models import resonance
from qubitune.tasks.analysis.result import FitStatus, Line

_CELLS = 96
# The inverse of each half width that is tried, and so the places tried with it.
_LINES_ACROSS = (96, 46, 22, 10, 5)
# Radians across the window, about the usual slope of the phase, which the resonance itself adds to.
_DELAYS = np.linspace(-7.0, 7.0, 15)
# Of the background. A standing wave of 20 % draws a circle of 0.4.
_LEAST_DIAMETER = 0.55
# Of the window. A wider arc of a standing wave passes for part of a larger circle.
_WIDE = 0.3
_LEAST_SIGMAS = 10.0
# The energy of the structure left in the residuals, as a share of the resonance's.
_MOST_MISFIT = 0.02


def _shape(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    """Parameters: centre, the inverse of the half width with its sign, delay. The points are all
    the I and then all the Q."""
    centre, sharpness, delay = parameters.T[..., None, None]
    cable, line = np.exp(1j * delay * x), resonance((x - centre) * sharpness)
    parts = np.concatenate((cable, cable * line), axis=1)
    basis = np.concatenate((parts, 1j * parts), axis=1)

    def derivatives(coefficients: Array) -> Array:
        each = (coefficients[:, :2] + 1j * coefficients[:, 2:]) * parts
        pull = 1j * each[:, 1:] * line
        slopes = (pull * sharpness, pull * (centre - x), 1j * x * each.sum(axis=1, keepdims=True))
        return _quadratures(np.concatenate(slopes, axis=1))

    return _quadratures(basis), derivatives


def _quadratures(iq: NDArray[Any]) -> Array:
    return np.concatenate((iq.real, iq.imag), axis=-1)


_CIRCLE = Model(_shape, [-0.2, -1e6, -math.inf], [1.2, 1e6, math.inf])


@cache
def _candidates() -> tuple[Array, NDArray[Any], NDArray[Any]]:
    """Centres and sharpnesses, their lines without a mean and of length one, and the delays."""
    t = (np.arange(_CELLS) + 0.5) / _CELLS
    grid = np.array([((i + 0.5) / count, count) for count in _LINES_ACROSS for i in range(count)])
    lines = resonance(((t - grid[:, :1]) * grid[:, 1:]).astype("f"))
    lines -= lines.mean(axis=1, keepdims=True)
    lines *= np.vecdot(lines, lines).real[:, None] ** -0.5
    # The phase may turn either way.
    both = np.concatenate((lines.conj(), lines)).T
    return np.concatenate((grid, grid * [1, -1])), both, np.exp(-1j * np.outer(_DELAYS, t))


def _first_guess(t: Array, iq: NDArray[Any]) -> list[float] | None:
    grid, lines, delays = _candidates()
    delay = 0.0
    for lag in (1, max(len(t) // 20, 1)):
        level = iq * np.exp(-1j * delay * t)
        turns = np.angle(level[lag:] * level[:-lag].conj()) / (t[lag:] - t[:-lag])
        delay += float(np.sort(turns)[len(turns) // 2])
    level = iq * np.exp(-1j * delay * t)
    mean = level.sum() / len(t)
    if np.abs(level - mean).max() < _LEAST_DIAMETER / 3 * abs(mean):
        return None
    area = np.append(0, (np.diff(t) * (level[1:] + level[:-1]) / 2).cumsum())
    cells = np.diff(np.interp(np.linspace(0, 1, _CELLS + 1), t, area)) * delays
    gains = np.abs(cells.astype(np.complex64) @ lines) ** 2
    gains = gains + np.abs(cells.sum(axis=1, keepdims=True)) ** 2 / _CELLS
    row, column = divmod(int(gains.argmax()), len(grid))
    return [*grid[column].tolist(), delay + _DELAYS[row].item()]


def judge_circle(trace: RawTrace) -> Steps[Assessment | None]:
    """None unless one resonance accounts for the whole trace."""
    start, span = trace.x.item(0), trace.x.item(-1) - trace.x.item(0)
    t, scale = (trace.x - start) / span, float(np.abs(trace.signal * trace.weights).max())
    iq, weights = trace.signal / scale, np.tile(trace.weights, 2)
    if (guess := _first_guess(t, iq * (trace.weights > 0))) is None:
        return None
    fit = yield from descend(
        _CIRCLE, t[None], _quadratures(iq), weights, guess, least_variance=1e-10, steps=10
    )
    centre, sharpness, delay = fit.parameters
    width = 2 / max(abs(sharpness), 1e-9)
    through, circle = (complex(*fit.coefficients[index::2]) for index in (0, 1))
    if not 1.5 / len(t) < width < min(2 * centre, 2 - 2 * centre, WIDEST):
        return None
    line = circle * resonance((t - centre) * sharpness)
    energy = float(np.var(line)) * len(t)
    lagged = max(float(fit.residuals[1:] @ fit.residuals[:-1]), 0.0)
    colour = math.sqrt(noise_colour(lagged / (fit.variance * fit.dof)))
    errors = (np.maximum(fit.errors, np.sqrt(fit.uneven_variances())) * colour).tolist()
    sigmas = abs(circle) / (colour * max(fit.coefficient_errors[1::2]))
    if not (
        abs(circle) > _LEAST_DIAMETER * max(width / _WIDE, 1.0) * abs(through)
        and sigmas > _LEAST_SIGMAS
        and lagged < _MOST_MISFIT * energy + 2 * fit.rss / math.sqrt(len(weights))
        and errors[0] < MAX_CENTRE_ERROR * width
    ):
        return None
    # Along the circle's diameter, without the cable's delay, the line is a plain dip.
    turn = -abs(circle) / circle * scale
    y = (iq * np.exp(-1j * delay * t) * turn).real
    main = Line(start + centre * span, errors[0] * span, width * span, -abs(circle) * scale, sigmas)
    model = partial(_dip_at, main, (through * turn).real)
    return Assessment(
        FitStatus.SUCCESS,
        f"One resonance stands out in the IQ plane, by {sigmas:.0f} sigma.",
        quantities=line_quantities(
            main, main.width * errors[1] / abs(sharpness), span / len(t), ""
        ),
        lines=(main,),
        model=model,
        shown=Shown(y, model(trace.x), math.sqrt(fit.variance) * scale),
    )


def _dip_at(line: Line, level: float, x: Array) -> Array:
    return level + line.height * resonance(2 * (x - line.centre) / line.width).real
