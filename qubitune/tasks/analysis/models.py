"""The physical models, once, for `analyze` and for the fits of the tasks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def decay(x: ArrayLike, power: float = 1.0) -> Array:
    """`exp(-x^power)`: exponential at a power of 1, Gaussian at 2, and 1/e at x = 1 for any."""
    return np.asarray(np.exp(np.negative(x if power == 1 else np.power(x, power))))


def fringe(phase_rad: Array, x: Array | float, power: float = 1.0) -> NDArray[np.complex128]:
    """A wave under a `decay`. Its real and imaginary parts are the two quadratures."""
    return np.asarray(np.exp(1j * phase_rad - (x if power == 1 else np.power(x, power))))


def lorentzian(half_widths: Array) -> Array:
    """A line of height 1, at that distance from its centre."""
    return 1 / (1 + half_widths * half_widths)


def resonance(half_widths: Array) -> NDArray[np.complex128]:
    """The field in a resonator: a circle of diameter 1, whose real part is the `lorentzian`."""
    return np.asarray(1 / (1 + 1j * half_widths))


def rabi(
    rate: Array | float, detuning: Array, time: Array | float, damping: Array | float = 0.0
) -> Array:
    """Rabi's formula: the excited share after a square pulse. Rates are in cycles per unit time."""
    squared = rate * rate + detuning * detuning
    swinging = np.cos(2 * np.pi * time * np.sqrt(squared)) * decay(damping * time)
    return np.asarray(rate * rate / 2 * (1 - swinging) / squared)
