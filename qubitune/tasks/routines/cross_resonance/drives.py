"""Chooses the direction, amplitude and ramp, by the error that two transmons should give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.collisions import (
    own_hazard,
    ramp_errors,
    spectator_hazards,
)
from qubitune.tasks.routines.cross_resonance.decay import (
    allowed_excess,
    exposures_ns,
    gate_error,
    stored_rates,
)
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array

SLOWEST_ZX_GHZ = 5e-5
"""A gate would take 5 µs."""

# The first stays under the limit however a turned tone is rounded.
_AMPLITUDE_SHARES = np.array([0.999, 0.85, 0.7, 0.58, 0.47, 0.37, 0.28, 0.2, 0.14, 0.1, 0.06, 0.03])
_RAMPS_NS = np.array([6.0, 8, 10, 13, 16, 20, 25, 32, 40, 52])
# Fewer samples than this do not make a smooth ramp.
_LEAST_RAMP_SAMPLES = 4
# Until the rate is measured, the line's compression leaves the length this uncertain.
_LENGTH_ERROR = 0.15
# An excess is a guess, and a refused gate costs chip time. At the allowed excess, a drive counts
# as having this many more coherence limits of error.
_CAUTION = 2.0
# In allowed excesses: enough to explain a refusal, and too much to be worth a try.
_SUSPECT_RISK, _HOPELESS_RISK = 0.1, 3.0
# That leaves a third of an error which grows with the power.
_GENTLER = 0.6


class Drive(NamedTuple):
    direction: Direction
    amplitude: float
    ramp_ns: float
    zx_ghz: float
    cost: float
    risk: float
    """The expected error beyond the coherence limit, over what is allowed."""
    lines: str
    """The two lines that add most of that."""

    @property
    def collision(self) -> str | None:
        return self.lines if self.risk > _SUSPECT_RISK else None

    @property
    def remark(self) -> str:
        return f"There is a collision: {self.lines}." if self.collision else ""

    @property
    def is_hopeless(self) -> bool:
        return self.risk > _HOPELESS_RISK


def best(drives: Sequence[Drive]) -> Drive:
    return min(drives, key=lambda drive: (drive.is_hopeless, drive.cost))


def drives_of(direction: Direction) -> list[Drive]:
    amplitudes = direction.max_amplitude(direction.control) * _AMPLITUDE_SHARES
    zx_ghz = direction.zx_ghz(direction.control_rabi_ghz(amplitudes))
    usable = zx_ghz >= min(2 * SLOWEST_ZX_GHZ, zx_ghz.max())
    return _rated(
        direction, amplitudes[usable], zx_ghz[usable], _ramps_ns(direction), _LENGTH_ERROR
    )


def measured_drive(direction: Direction, amplitude: float, zx_ghz: float) -> Drive:
    """With the best ramp for a rate that is known."""
    known = np.array([amplitude]), np.array([zx_ghz])
    return best(_rated(direction, *known, _ramps_ns(direction), _LENGTH_ERROR / 4))


def drive_of(direction: Direction, gate: ZX90) -> Drive:
    zx_ghz = 1 / (8 * max(gate.duration_ns - gate.ramp_ns, 1.0))
    amplitude, zx, ramp_ns = np.array([[abs(gate.cross)], [zx_ghz], [max(gate.ramp_ns, 1.0)]])
    return _rated(direction, amplitude, zx, ramp_ns, _LENGTH_ERROR / 4)[0]


def drives_after(refused: Drive) -> list[Drive]:
    """What to try in place of a drive whose gate was refused, best first."""
    by_direction = [drives_of(each) for each in Direction.allowed(refused.direction.pair)]
    favourite = best([best(drives) for drives in by_direction])

    def may_help(drive: Drive) -> bool:
        is_same_way = drive.direction.control == refused.direction.control
        if refused.collision:
            return not is_same_way or drive.risk < refused.risk / 4
        # The cause is unknown, and the favourite direction has had its turn at full strength.
        if is_same_way or drive.direction is favourite.direction:
            return drive.amplitude < _GENTLER * (refused if is_same_way else favourite).amplitude
        return True

    options = [[drive for drive in drives if may_help(drive)] for drives in by_direction]
    return sorted((best(each) for each in options if each), key=lambda drive: drive.cost)


def short_ramp_ns(direction: Direction, amplitude: float) -> float:
    """Long enough that the control stays in its state, for a single pulse."""
    ramps_ns = _ramps_ns(direction)
    errors = ramp_errors(direction, direction.control_rabi_ghz(np.array([amplitude])), ramps_ns)[0]
    return float(direction.pair.context.on_grid(ramps_ns[np.argmin(np.maximum(errors, 0.01))]))


def _ramps_ns(direction: Direction) -> Array:
    least_ns = _LEAST_RAMP_SAMPLES * direction.pair.context.capabilities.sample_period_ns
    return np.unique(np.maximum(_RAMPS_NS, least_ns))


def _rated(
    direction: Direction, amplitudes: Array, zx_ghz: Array, ramps_ns: Array, length_error: float
) -> list[Drive]:
    rabi_ghz = direction.control_rabi_ghz(amplitudes)
    length_ns = 1 / (8 * np.maximum(zx_ghz, SLOWEST_ZX_GHZ))
    driven_ns = 2 * np.maximum.outer(length_ns, ramps_ns)
    gate_ns = driven_ns + 2 * (ramps_ns + direction.echo.duration_ns)
    exposures = exposures_ns(direction, rabi_ghz[:, None], driven_ns, gate_ns)
    limit = gate_error(exposures @ stored_rates(direction))
    hazards = [
        own_hazard(direction, rabi_ghz, ramps_ns),
        *spectator_hazards(direction, rabi_ghz, ramps_ns, length_ns, length_error),
    ]
    errors = np.array([hazard.errors for hazard in hazards])
    risk = errors.sum(axis=0) / allowed_excess(limit)
    cost = errors.sum(axis=0) + limit * (1 + _CAUTION * risk**2)
    # The angle is trimmed with the ramp, so the top must keep some length.
    fits = np.greater.outer(0.8 * length_ns, ramps_ns + 4) | (ramps_ns == ramps_ns[0])
    return [
        Drive(
            direction,
            float(amplitudes[row]),
            float(ramps_ns[column]),
            float(zx_ghz[row]),
            float(cost[row, column]),
            float(risk[row, column]),
            hazards[errors[:, row, column].argmax()].lines,
        )
        for row, column in np.argwhere(fits)
    ]
