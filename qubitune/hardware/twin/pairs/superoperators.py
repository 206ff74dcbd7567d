"""Density matrices of two three-level transmons, and the linear maps between them.

A state is the upper triangle of its matrix: 45 complex numbers, seen as a row of 90 real ones. A
channel is a real 90x90 matrix that multiplies it from the right, so products run earliest first.
"""

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.twin.transmon import Array

Operator = NDArray[np.complex128]
Single = NDArray[np.float32]

LEVELS = np.array(np.divmod(np.arange(9), 3))
"""`(2, 9)`: each qubit's level in the states 00, 01, 02, 10 and so on."""
QUBIT_STATES = np.flatnonzero(LEVELS.max(axis=0) < 2)

_ROWS, _COLUMNS = np.triu_indices(9)
QUANTA = LEVELS[:, _ROWS] - LEVELS[:, _COLUMNS]
"""`(2, 45)`: how many quanta of each qubit an element spans."""
POPULATIONS = 2 * np.flatnonzero(_ROWS == _COLUMNS)

_DIRECT, _CROSSED = (
    81 * (9 * _ROWS + left[:, None]) + 9 * _COLUMNS + right[:, None]
    for left, right in ((_ROWS, _COLUMNS), (_COLUMNS, _ROWS))
)
_COUNTED_ONCE = np.where(_ROWS == _COLUMNS, 0.5, 1.0).astype(np.float32)[:, None]


def state_of(matrices: Operator) -> Single:
    return np.ascontiguousarray(matrices[..., _ROWS, _COLUMNS], np.complex64).view(np.float32)


def matrix_of(states: Single) -> Operator:
    matrices = np.zeros((*states.shape[:-1], 9, 9), dtype=complex)
    matrices[..., _COLUMNS, _ROWS] = states.view(np.complex64).conj()
    matrices[..., _ROWS, _COLUMNS] = states.view(np.complex64)
    return matrices


def unitary_channel(unitaries: Operator) -> Single:
    flat = unitaries.reshape(*unitaries.shape[:-2], 81).astype(np.complex64)
    return np.asarray(_channel(flat[..., :, None] * flat[..., None, :].conj()))


def generator(hamiltonian: Operator, jumps: Operator) -> Array:
    """Of the master equation."""
    flat, stacked, same = jumps.reshape(-1, 81), jumps.reshape(-1, 9), np.eye(9).ravel()
    drift = (-1j * hamiltonian - stacked.conj().T @ stacked / 2).ravel()
    return _channel(flat.T @ flat.conj() + np.outer(drift, same) + np.outer(same, drift.conj()))


def _channel(products: NDArray[np.complexfloating]) -> Array:
    """From `A[a, c] · conj(B[b, d])`, summed over terms `A rho B†`, at `[9a + c, 9b + d]`."""
    flat = products.reshape(*products.shape[:-2], -1)
    direct, crossed = flat.take(_DIRECT, axis=-1), flat.take(_CROSSED, axis=-1)
    images = np.stack([(direct + crossed) * _COUNTED_ONCE, (direct - crossed) * 1j], axis=-2)
    return images.view(images.real.dtype).reshape(*flat.shape[:-1], 90, 90)


def phase_factors(angles_rad: Array) -> NDArray[np.complex64]:
    """For each element, when each level of each qubit (last axis) gains that on the one below."""
    turned = (angles_rad % (2 * np.pi)).astype(np.float32) @ QUANTA.astype(np.float32)
    factors = np.empty(turned.shape, np.complex64)
    factors.real, factors.imag = np.cos(turned), np.sin(turned)
    return factors
