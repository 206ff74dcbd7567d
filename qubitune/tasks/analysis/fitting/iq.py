"""Turns IQ points into one real signal."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.tasks.analysis.fitting.stacking import Array


class Projection(NamedTuple):
    y: Array
    """Along the axis of greatest spread, from the centre. Its polarity means nothing."""
    across: Array
    """At right angles to that axis: only noise, if the qubit stays within two states."""
    centre: complex
    axis: complex
    """Of length one, so that the points are `centre + axis * (y + 1j * across)`."""

    def apply(self, signal: ArrayLike) -> Array:
        """Other points on the same axis."""
        return np.asarray(((np.asarray(signal, dtype=complex) - self.centre) / self.axis).real)


def principal_axis(centred: NDArray[Any]) -> NDArray[np.complex128]:
    """Along the last axis, which is kept."""
    spread = (centred * centred).sum(axis=-1, keepdims=True)
    axis: NDArray[np.complex128] = np.exp(0.5j * np.arctan2(spread.imag, spread.real))
    return axis


def project(signal: ArrayLike) -> Projection:
    """Any shape of array is projected on one axis. A real signal is returned as it is."""
    points = np.asarray(signal)
    if not np.iscomplexobj(points):
        return Projection(points.astype(float), np.zeros(points.shape), 0j, 1 + 0j)
    finite = points[np.isfinite(points)]
    centre = complex(finite.mean()) if finite.size else 0j
    axis = complex(principal_axis(finite - centre)[0])
    turned = (points - centre) / axis
    return Projection(turned.real, turned.imag, centre, axis)
