"""Chooses the direction, amplitude and ramp, by the error that two transmons should give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.collisions import (
    nearest_lines,
    own_hazard,
    spectator_hazards,
)
from qubitune.tasks.routines.cross_resonance.decay import (
    exposures_ns,
    gate_error,
    stored_rates,
)
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.transmons import RAMPS_NS, tone_errors
from qubitune.tasks.routines.pairs.coherence_limit import allowed_excess

SLOWEST_ZX_GHZ = 5e-5
"""A gate would take 5 µs."""
LARGEST_LIMIT = 0.2
"""A gate with a larger coherence limit entangles too little to be worth checking."""
BARRED_COST = 1e6
"""Over the cost of any gate that is worth a try."""

# It stays under the limit however a turned tone is rounded.
_MOST_SHARE = 0.999
_SHARES = np.geomspace(1, 0.001, 36)
# Tomography is not misled by a pulse that errs this much.
_PROBING_ERROR = 0.01
# Fewer samples than this do not make a smooth ramp.
_LEAST_RAMP_SAMPLES = 4
# Until the rate is measured, the line's compression leaves the length this uncertain.
_LENGTH_ERROR = 0.15
# CheckZX90 cannot show that a gate with more risk is within its limit, and a refusal costs time.
_PASSING_RISK = 0.55
# In allowed excesses: enough to explain a refusal, and too much to be worth a try.
_SUSPECT_RISK, _HOPELESS_RISK = 0.25, 6.0
# Of the allowed excess. With fewer flips from the echo than this, no gate is searched for.
_HARMLESS_SHARE = 0.2
# Unless the ZZ is this many times the ZX. Under a rotary tone, it then does much of the turning.
_SLOW_BELOW_ZZ = 2.0
# A gate's coherence limit, over that of the refused gate that it replaces. One that is searched for
# differs in much else, and above the limit here there may be no room for a far slower one.
_SLOWER, _SEARCHED_SLOWER, _ROOMY_LIMIT = 1.3, 1.1, 0.03
# That leaves a quarter of an error which grows with the power.
_GENTLER = 0.5
# Of the echo's flips, what a gate that is searched for them usually keeps.
_UNCANCELLED_SHARE = 0.3


class Drive(NamedTuple):
    direction: Direction
    amplitude: float
    ramp_ns: float
    zx_ghz: float
    limit: float
    """The coherence limit."""
    from_lines: float
    from_zz: float
    """The errors that are expected beyond the limit."""
    lines: str
    """The two lines that add most."""
    cost: float

    @property
    def allowed(self) -> float:
        return float(allowed_excess(self.direction.pair, self.limit))

    @property
    def risk(self) -> float:
        """The expected excess, over what is allowed."""
        return (self.from_lines + self.from_zz) / self.allowed

    @property
    def is_limited_by_zz(self) -> bool:
        return self.from_zz > _SUSPECT_RISK * self.allowed

    @property
    def is_searched(self) -> bool:
        """Whether the ZZ matters so much that its gate is searched for."""
        is_slow = abs(self.direction.static_zz_ghz[0]) > _SLOW_BELOW_ZZ * self.zx_ghz
        return is_slow or self.from_zz > _HARMLESS_SHARE * self.allowed

    @property
    def next_limit(self) -> float:
        """The least coherence limit of a gate that replaces this one."""
        is_cramped = self.is_searched and self.limit > _ROOMY_LIMIT
        return self.limit * (_SEARCHED_SLOWER if is_cramped else _SLOWER)

    @property
    def collision(self) -> str | None:
        return self.lines if self.from_lines > _SUSPECT_RISK * self.allowed else None

    @property
    def remark(self) -> str:
        if self.collision:
            return f"There is a collision: {self.lines}."
        if not self.is_limited_by_zz:
            return ""
        zz_mhz, (lines, _) = (
            self.direction.static_zz_ghz[0] * 1e3,
            nearest_lines(self.direction, False),
        )
        return f"A static ZZ of {zz_mhz:.2f} MHz spoils the echo's pulses, as {lines}."

    @property
    def is_hopeless(self) -> bool:
        return self.risk > _HOPELESS_RISK


def cost_of(
    direction: Direction, limit: Array, from_lines: Array | float, from_zz: Array | float
) -> Array:
    """The error, raised by the chance of a refusal. What the lines add is the rougher guess."""
    allowed, excess = allowed_excess(direction.pair, limit), from_lines + from_zz
    caution = (from_lines / allowed) ** 2 + (excess / allowed / _PASSING_RISK) ** 4
    return np.asarray((limit + excess) * (1 + caution))


def best(drives: Sequence[Drive]) -> Drive:
    return min(drives, key=lambda drive: (drive.is_hopeless, drive.cost))


def drives_of(direction: Direction) -> list[Drive]:
    amplitudes = _amplitudes(direction)
    zx_ghz = direction.zx_ghz(direction.control_rabi_ghz(amplitudes))
    usable = zx_ghz >= min(1.3 * SLOWEST_ZX_GHZ, zx_ghz.max())
    ramps_ns = _ramps_ns(direction)
    return _rated(direction, amplitudes[usable], zx_ghz[usable], ramps_ns, _LENGTH_ERROR)


def measured_drive(direction: Direction, amplitude: float, zx_ghz: float) -> Drive:
    """With the best ramp for a rate that is known."""
    known = np.array([amplitude]), np.array([zx_ghz])
    return best(_rated(direction, *known, _ramps_ns(direction), _LENGTH_ERROR / 4))


def drive_of(direction: Direction, gate: ZX90) -> Drive:
    zx_ghz = 1 / (8 * max(gate.duration_ns - gate.ramp_ns, 1.0))
    amplitude, zx, ramp_ns = np.array([[abs(gate.cross)], [zx_ghz], [max(gate.ramp_ns, 1.0)]])
    return _rated(direction, amplitude, zx, ramp_ns, _LENGTH_ERROR / 4)[0]


def most_amplitude(direction: Direction) -> float:
    return _MOST_SHARE * direction.max_amplitude(direction.control)


def probing_amplitude(drive: Drive) -> float:
    """A ZX far below the ZZ hardly turns the target while the control is excited. So tomography
    takes a stronger tone than such a gate, as far as a single pulse bears it."""
    direction = drive.direction
    amplitudes = _amplitudes(direction)[::-1]
    rabi_ghz = direction.control_rabi_ghz(amplitudes)
    errors = tone_errors(direction.transmons, rabi_ghz, _ramps_ns(direction)).min(axis=1)
    wanted_ghz, probing = abs(direction.static_zz_ghz[0]) / 2, drive.amplitude
    for amplitude, error in zip(amplitudes, errors, strict=True):
        if direction.zx_ghz(direction.control_rabi_ghz(probing)) > wanted_ghz:
            break
        if amplitude > probing and error < _PROBING_ERROR:
            probing = float(amplitude)
    return probing


def drives_after(refused: Drive) -> list[Drive]:
    """What to try in place of a drive whose gate was refused, best first.

    Each is slower than the last, so none comes twice. A search that finds no slower gate gives its
    best one again, and the plan's limit on visits ends that.
    """
    options = []
    for direction in Direction.allowed(refused.direction.pair):
        drives = drives_of(direction)
        if refused.is_searched:
            # The search sets the gate's length, whatever the drive that it starts from.
            drives = drives if refused.next_limit < LARGEST_LIMIT else []
        else:
            drives = [drive for drive in drives if drive.limit > refused.next_limit]
            if direction.control == refused.direction.control:
                drives = [drive for drive in drives if _is_gentler(drive, refused)]
        options += [best(drives)] if drives else []
    return sorted(options, key=lambda drive: (drive.is_hopeless, drive.cost))


def _is_gentler(drive: Drive, refused: Drive) -> bool:
    """The model has missed something, and most such things shrink with the power."""
    return drive.amplitude < _GENTLER * refused.amplitude


def short_ramp_ns(direction: Direction, amplitude: float) -> float:
    """Long enough that the control stays in its state, for a single pulse."""
    ramps_ns = _ramps_ns(direction)
    rabi_ghz = direction.control_rabi_ghz(np.array([amplitude]))
    errors = tone_errors(direction.transmons, rabi_ghz, ramps_ns)[0]
    return float(
        direction.pair.context.on_grid(ramps_ns[np.argmin(np.maximum(errors, _PROBING_ERROR))])
    )


def _ramps_ns(direction: Direction) -> Array:
    least_ns = _LEAST_RAMP_SAMPLES * direction.pair.context.capabilities.sample_period_ns
    return np.unique(np.maximum(RAMPS_NS, least_ns))


def _amplitudes(direction: Direction) -> Array:
    return most_amplitude(direction) * _SHARES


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
    from_lines, from_zz = errors.sum(axis=0), direction.echo_errors.flips
    cost = cost_of(direction, limit, from_lines, _UNCANCELLED_SHARE * from_zz)
    # The angle is trimmed with the ramp, so the top must keep some length.
    fits = np.greater.outer(0.8 * length_ns, ramps_ns + 4) | (ramps_ns == ramps_ns[0])
    return [
        Drive(
            direction,
            float(amplitudes[row]),
            float(ramps_ns[column]),
            float(zx_ghz[row]),
            float(limit[row, column]),
            float(from_lines[row, column]),
            from_zz,
            hazards[errors[:, row, column].argmax()].lines,
            float(cost[row, column]),
        )
        for row, column in np.argwhere(fits)
    ]
