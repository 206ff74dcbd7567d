"""A transmon's three levels under repeated readout: how they move, and where their shots lie.

A level may jump during a reading, at any moment alike, and its shot then lies between two clouds.
It also decays between readings, and a flip swaps the lower two levels. Positions are in units of
about one cloud's width.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, which keeps every command's start short.
from numpy.typing import NDArray

from qubitune.tasks.routines.shots import Signal

Array = NDArray[np.float64]

# What can happen in one reading: the level when it starts, and when it ends.
STARTS, ENDS = np.array([0, 1, 2, 0, 1, 1, 2]), np.array([0, 1, 2, 1, 0, 2, 1])
_JUMP_TIMES = (np.arange(16) + 0.5) / 16
# A wild shot must not drag a cloud along.
_STRAY_DENSITY = 1e-7


class Levels(NamedTuple):
    ground_x: float
    ground_y: float
    excited_x: float
    excited_y: float
    leaked_x: float
    leaked_y: float
    log_width: float
    squeeze_x: float
    squeeze_y: float
    """An amplifier's noise need not be round."""
    rises: float
    falls: float
    leaks: float
    """In one reading."""
    decay_per_us: float
    return_per_us: float
    """From the leaked level."""
    unflipped: float
    late_rises: float = 0.0
    late_falls: float = 0.0
    """Jumps that a reading causes too late to show them. They are tested for, and not fitted."""

    @property
    def centres(self) -> Signal:
        return np.array(self[:6]).view(complex)

    @property
    def angle_rad(self) -> float:
        """Of Fisher's axis."""
        ground, excited, _ = self.centres
        return float(np.angle(self._whitened(self._whitened(excited - ground))))

    def chances(self, readout_ns: float) -> Array:
        """Of each history, given its start."""
        returns = -math.expm1(-self.return_per_us * readout_ns / 1e3)
        jumps = self.rises, self.falls, self.leaks, returns
        return np.array([1 - self.rises, 1 - self.falls - self.leaks, 1 - returns, *jumps])

    def densities(self, shots: Signal) -> Array:
        """`(histories, shots)`"""
        centres = self._whitened(self.centres)
        offsets = self._whitened(shots) - centres[:, None]
        paths = np.diff(centres)[:, None]
        lengths = np.abs(paths)
        turned = offsets[:2] * paths.conj() / lengths
        beyond = np.abs(turned.real - lengths / 2) - lengths / 2
        along = (scipy.special.ndtr(-beyond) - scipy.special.ndtr(-beyond - lengths)) / lengths
        between = along * np.exp(-(turned.imag**2) / 2) * math.sqrt(2 * math.pi)
        clouds = np.exp(-(offsets.real**2 + offsets.imag**2) / 2)
        area = (1 - self.squeeze_x**2 - self.squeeze_y**2) * math.exp(-2 * self.log_width)
        return np.asarray(area * np.vstack([clouds, between[[0, 0, 1, 1]]]) + _STRAY_DENSITY)

    def moves(self, gaps_ns: Array, flipped: NDArray[np.bool_], warm: float) -> Array:
        """`(points, to, from)`: from the end of one reading to the start of the next."""
        gaps_us = gaps_ns / 1e3
        decayed = -np.expm1(-self.decay_per_us * gaps_us)
        returned = -np.expm1(-self.return_per_us * gaps_us)
        # Those that return have, on average, half the gap left to decay in.
        onward = -np.expm1(-self.decay_per_us * gaps_us / 2 * (1 + returned / 6))
        rises, falls = warm * decayed + self.late_rises, (1 - warm) * decayed + self.late_falls
        moves = np.zeros((len(gaps_ns), 3, 3))
        moves[:, 0] = np.column_stack([1 - rises, falls, returned * onward])
        moves[:, 1] = np.column_stack([rises, 1 - falls, returned * (1 - onward)])
        moves[:, 2, 2] = 1 - returned
        lower = moves[flipped, :2]
        moves[flipped, :2] = self.unflipped * lower + (1 - self.unflipped) * lower[:, ::-1]
        return moves

    def below(self, angle_rad: float, thresholds: Array, readout_ns: float) -> Array:
        """`(levels, thresholds)`: how often a reading that starts in each level is under each."""
        axis, squeeze = np.exp(1j * angle_rad), complex(self.squeeze_x, self.squeeze_y)
        width = abs(axis - squeeze * axis.conjugate()) / (1 - abs(squeeze) ** 2)
        along = (self.centres / axis).real[:, None]
        places = along[STARTS] + (along[ENDS] - along[STARTS]) * _JUMP_TIMES
        scores = (thresholds[:, None, None] - places) / (width * math.exp(self.log_width))
        shares = scipy.special.ndtr(scores).mean(axis=2) * self.chances(readout_ns)
        return np.asarray(shares @ np.eye(3)[STARTS]).T

    def _whitened(self, shots: Signal) -> Signal:
        squeeze = complex(self.squeeze_x, self.squeeze_y)
        return (shots + squeeze * np.conj(shots)) * math.exp(-self.log_width)
