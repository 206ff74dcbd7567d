"""A driven two-level system, as stacks of 2×2 unitaries. Rates are in GHz and times in ns."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]

_RAMP_SLICES = 12
_EDGES = np.sin(np.linspace(0, np.pi / 2, _RAMP_SLICES + 1)) ** 2
_RISE = (_EDGES[1:] + _EDGES[:-1]) / 2
_HEIGHTS = np.concatenate((_RISE, [1.0], _RISE[::-1]))
_STEPS = np.concatenate((np.diff(_EDGES), [0.0], -np.diff(_EDGES)[::-1]))


def turn(drive_ghz: ArrayLike, detuning_ghz: ArrayLike, time_ns: ArrayLike) -> Complex:
    """`drive_ghz` is the Rabi rate with its phase, and the detuning is qubit less carrier."""
    drive, detuning, time = np.broadcast_arrays(drive_ghz, detuning_ghz, time_ns)
    turns = np.hypot(np.abs(drive), detuning) * time
    size = np.pi * time * np.sinc(turns)
    stay, flip = np.cos(np.pi * turns) + 1j * size * detuning, -1j * size * drive
    return np.stack((stay, -flip.conj(), flip, stay.conj()), axis=-1).reshape(*turns.shape, 2, 2)


def flat_top(
    rates: Callable[[Array, Array], tuple[Complex, Array]], duration_ns: Array, ramp_ns: Array
) -> Complex:
    """`rates` gives the drive and the detuning from the envelope's height and slope. The pulse's
    slices are their last axis, for which the two lengths have one of length 1."""
    slice_ns = ramp_ns / _RAMP_SLICES
    widths_ns = np.where(_STEPS, slice_ns, duration_ns - 2 * ramp_ns)
    slices = turn(*rates(_HEIGHTS, _STEPS / slice_ns), widths_ns)
    stay, flip = np.moveaxis(slices[..., 0], (-1, -2), (0, 1))
    # The first column fixes the whole matrix, and is several times quicker to carry along.
    low, high = stay[0], flip[0]
    for next_stay, next_flip in zip(stay[1:], flip[1:], strict=True):
        low, high = (
            next_stay * low - next_flip.conj() * high,
            next_flip * low + next_stay.conj() * high,
        )
    return np.stack((low, -high.conj(), high, low.conj()), axis=-1).reshape(*low.shape, 2, 2)


def bloch_vectors(unitaries: Complex) -> Array:
    """Where each leaves the ground state: X, Y and Z in a last axis."""
    low, high = unitaries[..., 0, 0], unitaries[..., 1, 0]
    across = 2 * low.conj() * high
    return np.stack((across.real, across.imag, np.abs(low) ** 2 - np.abs(high) ** 2), axis=-1)
