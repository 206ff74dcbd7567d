"""Tells one resonator from two that overlap. Their magnitude looks like one line's; their phase
does not."""

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Line, evidence, fit_separable, models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines.noise import MISFIT_SIGMAS

# In widths to each side. Further out, the background's ripple would pass for a line.
_REACH = 2.0
_LEAST_POINTS = 16
# Of the line's height. At high power the noise is so low that any flaw of the model shows.
_MODEL_ERROR = 0.003


def has_neighbour(frequencies_ghz: Array, iq: NDArray[np.complex128], line: Line) -> bool:
    x = 2 * (frequencies_ghz - line.centre) / line.width
    near = np.abs(x) <= max(2 * _REACH, np.sort(np.abs(x))[:_LEAST_POINTS].max())
    if near.sum() < _LEAST_POINTS:
        return False
    # Takes out the cable's delay, roughly. The background's polynomial takes the rest.
    turn = np.median(np.angle(iq[1:] * iq[:-1].conj())) / (x[1] - x[0])
    x, iq = x[near], iq[near] * np.exp(-1j * turn * x[near])

    def basis(*lines: float) -> list[Array]:
        fields = [models.resonance((x - c) / w) for c, w in np.reshape(lines, (-1, 2))]
        parts = np.array([*np.vander(x, 5).T, *fields])
        return [np.ravel([part.real, part.imag]) for part in (*parts, *(1j * parts))]

    y = np.ravel([iq.real, iq.imag])
    # A negative width counts phase the other way.
    one = fit_separable(basis, y, [[0.01, way] for way in (1, -1)])
    centre, width = one.parameters
    starts = [[centre - d, 0.6 * width, centre + d, 0.5 * width] for d in (-0.6, -0.2, 0.2, 0.6)]
    two = fit_separable(basis, y, starts)
    flaws = len(y) * (_MODEL_ERROR * line.height) ** 2
    return evidence(one, two) > MISFIT_SIGMAS and one.rss - two.rss > flaws
