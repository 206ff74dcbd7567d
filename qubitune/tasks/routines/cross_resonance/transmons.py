"""The pair as two three-level transmons: what a pulse takes out of the states that it should keep.

This finds every resonance of the two together, also those that the tone's Stark shift sweeps over.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Play, waveform
from qubitune.tasks.routines.cross_resonance.rotations import Array

LOWER = np.diag([1, math.sqrt(2)], 1)
RAMPS_NS = np.array([6.0, 8, 10, 13, 16, 20, 25, 32, 40, 52])

_CONTROL, _TARGET = np.kron(LOWER, np.eye(3)), np.kron(np.eye(3), LOWER)
_LEVELS = np.array(np.divmod(np.arange(9), 3))
_QUBIT_STATES = [0, 1, 3, 4]
# The steps of the longest ramp then have no harmonic below 2.4 GHz, where the levels lie.
_HEIGHTS = np.sin((np.arange(128) + 0.5) * np.pi / 256) ** 2
_RATES_GHZ = np.geomspace(0.004, 1.2, 36)
# What the two ramps stray interferes, and no lucky length of the top is counted on.
_TOPS_NS = 40 * (np.arange(1, 13) * 0.618 % 1)
_SAME_CONTROL = np.kron(np.eye(2), np.ones((2, 2)))


class Transmons(NamedTuple):
    """In GHz. The detuning is the control's frequency less the target's, as both are measured."""

    detuning: float
    control_anharmonicity: float
    target_anharmonicity: float
    exchange: float

    def idle(self, carrier_ghz: float) -> tuple[Array, Array]:
        """The Hamiltonian for a carrier that far above the target, and its four qubit states."""
        apart_ghz = math.sqrt(max(self.detuning**2 - 4 * self.exchange**2, 1e-8))
        bare_ghz = (self.detuning + math.copysign(apart_ghz, self.detuning) * np.array([1, -1])) / 2
        anharmonicities_ghz = np.array([self.control_anharmonicity, self.target_anharmonicity])
        energies_ghz = bare_ghz @ _LEVELS + anharmonicities_ghz @ (_LEVELS == 2)
        hop_ghz = self.exchange * _CONTROL.T @ _TARGET
        hamiltonian = (
            np.diag(energies_ghz - carrier_ghz * _LEVELS.sum(axis=0)) + hop_ghz + hop_ghz.T
        )
        # Far apart, states with unlike numbers of quanta cannot mix by rounding.
        apart = np.diag(100.0 * _LEVELS.sum(axis=0))
        places = np.argsort(np.argsort(np.diag(hamiltonian + apart)))
        return hamiltonian, np.linalg.eigh(hamiltonian + apart)[1][:, places[_QUBIT_STATES]]


def tone_errors(pair: Transmons, rabi_ghz: Array, ramps_ns: Array) -> Array:
    """Of a gate, by the control's flips and either's leakage: a row a rate, a column a ramp."""
    by_ramp = _interpolated(np.log(ramps_ns), np.log(RAMPS_NS), _tone_table(pair).T)
    return np.asarray(np.exp(_interpolated(np.log(rabi_ghz), np.log(_RATES_GHZ), by_ramp.T)))


class EchoErrors(NamedTuple):
    """Of a gate, from its two π pulses."""

    flips: float
    """By what they leave of the control unflipped while the target is excited, if the two parts
    did not interfere."""
    interference: complex
    """What they add to that in phase."""
    others: float
    """By what they leak, or turn the target."""


@lru_cache(64)
def echo_errors(pair: Transmons, echo: Play, crosstalk: complex) -> EchoErrors:
    idle, states = pair.idle(pair.detuning)
    heights = waveform(echo.shape, echo.duration_ns, echo.beta, 48)
    raising = _CONTROL.T + complex(crosstalk) * _TARGET.T
    # The pulse was calibrated with the target in place, and in its ground state.
    raising /= states[:, 2] @ raising @ states[:, 0]
    drives = np.multiply.outer(0.25 * heights / heights.real.sum(), raising)
    slice_ns = float(echo.duration_ns) / len(heights)
    turns, bases = np.linalg.eigh(idle * slice_ns + drives + drives.conj().mT)
    ends = states.astype(complex)
    for step in (bases * np.exp(-2j * np.pi * turns)[..., None, :]) @ bases.conj().mT:
        ends = step @ ends
    moved = states.T @ ends
    stays = np.diag(moved) / moved[[2, 3, 0, 1], range(4)]
    low, high = stays[1::2] - stays[::2]
    kept = np.abs(moved) ** 2 * np.kron(np.ones((2, 2)), np.eye(2))
    flips, others = 0.4 * (abs(low) ** 2 + abs(high) ** 2), 2 * (1 - kept.sum(axis=0).mean())
    return EchoErrors(float(flips), complex(0.8 * low.conjugate() * high), float(others))


@lru_cache(64)
def _tone_table(pair: Transmons) -> Array:
    """The logarithms of the errors."""
    idle, states = pair.idle(0.0)
    drives = np.multiply.outer(np.outer(_HEIGHTS, _RATES_GHZ), _CONTROL + _CONTROL.T) / 2
    energies_ghz, bases = np.linalg.eigh(idle + drives)
    slices_ns = RAMPS_NS[:, None, None] / len(_HEIGHTS)
    # Axes: rate, ramp, level and start. The levels are those of the slice that is playing.
    risen = (bases[0].mT @ states)[:, None]
    for energies, onward in zip(energies_ghz, bases[1:].mT @ bases[:-1], strict=False):
        risen = onward[:, None] @ (
            np.exp(-2j * np.pi * slices_ns * energies[:, None, :, None]) * risen
        )
    # The Hamiltonian is real, so the fall is the rise transposed.
    top = np.exp(-2j * np.pi * np.multiply.outer(_TOPS_NS, energies_ghz[-1]))[:, :, None, :, None]
    kept = np.abs(risen.mT @ (top * risen)) ** 2 * _SAME_CONTROL
    errors = 2 * (1 - kept.sum(axis=-2).mean(axis=(0, -1)))
    # The line's compression leaves the rate uncertain by about a step of this table.
    padded = np.pad(errors, ((1, 1), (0, 0)), mode="edge")
    return np.asarray(np.log(np.maximum((padded[:-2] + 2 * errors + padded[2:]) / 4, 1e-9)))


def _interpolated(wanted: Array, known: Array, rows: Array) -> Array:
    return np.array([np.interp(wanted, known, column) for column in rows.T]).T
