"""Telling which of our shapes a Qibolab envelope is, sample for sample."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import qibolab
from numpy.typing import NDArray

from qubitune.hardware.program import Shape
from qubitune.hardware.qibolab.platforms import Lines

_SAME_SAMPLE = 1e-9
_FEWEST_SAMPLES = 5


def shape_and_beta(pulse: Any, lines: Lines) -> tuple[Shape, float] | None:
    """None for an envelope that we cannot play: another shape's amplitude would not do."""
    envelope = pulse.envelope
    if isinstance(envelope, qibolab.Rectangular):
        return Shape.SQUARE, 0.0
    if isinstance(envelope, qibolab.Gaussian | qibolab.Drag):
        in_samples = getattr(envelope, "beta", 0.0) if lines.plays_drag else 0.0
        beta = lines.quadrature_sign * in_samples / lines.rate_ghz
        return Shape.gaussian(envelope.rel_sigma, 0.0), beta + 0.0
    count = int(pulse.duration * lines.rate_ghz)
    if not isinstance(envelope, qibolab.Custom) or count < _FEWEST_SAMPLES:
        return None
    held = envelope.i(count) + 1j * lines.quadrature_sign * envelope.q(count)
    with np.errstate(all="ignore"):
        for shape in _guesses(held.real, pulse.duration):
            slope = lines.samples(shape, pulse.duration, 1.0).imag
            beta = float(held.imag @ slope / (slope @ slope)) if shape.kind == "gaussian" else 0.0
            if np.abs(lines.samples(shape, pulse.duration, beta) - held).max() < _SAME_SAMPLE:
                return shape, beta
    return None


def _guesses(heights: NDArray[np.float64], duration_ns: float) -> Iterator[Shape]:
    """The usual shapes, and then the flat top and the bell that pass through the first samples."""
    yield Shape.GAUSSIAN
    yield Shape.FLAT_TOP
    count = len(heights)
    if 0 < heights[0] <= 1:
        ramp_ns = duration_ns / count * np.pi / 4 / np.arcsin(np.sqrt(heights[0]))
        yield Shape.flat_top(_rounded(ramp_ns))

    from scipy.optimize import brentq  # Slow to import, and few platforms need it.

    places = np.array([0, count // 4, count // 2])
    edge, flank, top = heights[places]

    def bell(sigma: float) -> NDArray[np.float64]:
        return np.asarray(np.exp(-0.5 * (((places + 0.5) / count - 0.5) / sigma) ** 2))

    def misfit(sigma: float) -> float:
        low, middle, high = bell(sigma)
        return float((middle - low) / (high - low) - (flank - edge) / (top - edge))

    with suppress(ValueError):  # No bell has that flank.
        sigma = brentq(misfit, 0.04, 2.5, xtol=1e-15)
        floor = (bell(sigma)[0] - edge) / (1 - edge)
        yield Shape.gaussian(_rounded(sigma), _rounded(floor * np.exp(0.125 / sigma**2)))


def _rounded(value: float) -> float:
    """Without the noise of the fit, so that 0.2 is read as 0.2."""
    return round(float(value), 11) + 0.0
