"""How the target turns under the two tones, for the control's 0 and 1.

The model has a few unknowns, which tomography and error amplification both fit.
"""

from typing import NamedTuple

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.direction import USUAL_COMPRESSION, Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex, flat_top, turn

IX, IY, ZX, ZY, SHIFT_0, SHIFT_1, STATIC_ZZ, I_BULGE, Z_BULGE, GAIN, UNEVEN, SKEW = range(12)
"""The places of the unknowns. The first four are Rabi rates in GHz, with the cross tone at phase
0. A shift is what its flat top adds to the target's frequency. A bulge is how much more a weak
drive does for its size, which makes the ramps count for more. A rotary tone turns the target
faster than its size says by the share GAIN ± UNEVEN, for the control's 0 and 1, and for its 1 about
an axis that is turned by SKEW."""

# One sigma of the last three. Near a collision they are large, and change with the tone's size by
# about the given share.
_ROTARY_GAIN_ERRORS, _GAIN_CHANGE = np.array([2e-3, 5e-4, 5e-4]), 0.1

SIGNS = np.array([1.0, -1.0])
"""Z of the control's two states."""


class Setting(NamedTuple):
    """The two tones, but for the cross tone's amplitude. Each may be a stack."""

    phase_rad: Array | float
    tone: Complex | complex
    tone_beta: Array | float
    duration_ns: Array | float
    ramp_ns: Array | float

    @classmethod
    def of(cls, gate: ZX90) -> "Setting":
        return cls(np.angle(gate.cross), gate.tone, gate.tone_beta, gate.duration_ns, gate.ramp_ns)


def expected(
    direction: Direction,
    amplitude: float,
    common_ghz: complex,
    zx_ghz: complex,
    gains: tuple[float, ...],
) -> tuple[Array, Array]:
    """The unknowns, and one sigma of each, given rough rates."""
    zz_ghz, zz_error = direction.static_zz_ghz
    compression = USUAL_COMPRESSION * amplitude**2
    weak, full = direction.zx_ghz(direction.control_rabi_ghz(amplitude) * np.array([0.5, 1]))
    saturation = float(np.clip((2 * weak / max(full, 1e-9) - 1) / 0.75, -0.5, 1))
    rates = common_ghz.real, common_ghz.imag, zx_ghz.real, zx_ghz.imag
    values = np.array([*rates, 0, 0, zz_ghz, compression, compression + saturation, *gains])
    # The drive changes the ZZ as far as it mixes the control's levels.
    mixing = direction.mixing(direction.control_rabi_ghz(amplitude))
    shift_error = min(4 * mixing + 0.02, 0.5) * abs(zz_ghz) + 0.05 * abs(zx_ghz) + 5e-5
    common_error, zx_error = 0.15 * abs(zx_ghz) + 0.005 * abs(common_ghz), 0.1 * abs(zx_ghz)
    errors = [common_error] * 2 + [zx_error] * 2 + [shift_error] * 2 + [zz_error]
    gain_errors = _ROTARY_GAIN_ERRORS + _GAIN_CHANGE * np.abs(gains).max()
    return values, np.array([*errors, compression + 0.02, compression + 0.05, *gain_errors]) + 1e-9


def rotary_gains(unknowns: Array) -> Complex:
    """With a last axis for the control's state."""
    gain, uneven, skew = np.moveaxis(unknowns[..., GAIN:, None], -2, 0)
    return np.asarray(gain + uneven * SIGNS + 1j * skew * (SIGNS < 0))


def halves(direction: Direction, unknowns: Array, setting: Setting) -> Complex:
    """The target's unitary over one flat top. The axis before it is the control's state."""
    known = np.moveaxis(unknowns, -1, 0)[..., None, None]
    phase_rad, tone, beta, duration_ns, ramp_ns = (np.asarray(v)[..., None, None] for v in setting)
    common, conditional = known[IX] + 1j * known[IY], (known[ZX] + 1j * known[ZY]) * SIGNS[:, None]
    shift_ghz = np.where(SIGNS[:, None] > 0, known[SHIFT_0], known[SHIFT_1])
    tone_ghz = direction.rabi_ghz_per_amplitude[direction.target] * tone

    rotary_ghz = tone_ghz + np.exp(1j * phase_rad) * common
    gained_ghz = rotary_gains(unknowns)[..., None] * rotary_ghz

    def rates(height: Array, slope: Array) -> tuple[Complex, Array]:
        bulging = (common * known[I_BULGE] + conditional * known[Z_BULGE]) * (1 - height**2)
        drive = np.exp(1j * phase_rad) * (common + conditional + bulging) * height
        drive = drive + (tone_ghz + gained_ghz) * (height + 1j * beta * slope)
        pushed_ghz = -(np.abs(drive) ** 2) / (2 * direction.anharmonicity_ghz(direction.target))
        return drive, known[STATIC_ZZ] * (SIGNS[:, None] < 0) + shift_ghz * height**2 + pushed_ghz

    return flat_top(rates, duration_ns, np.maximum(ramp_ns, 1e-3))


def gate_errors(direction: Direction, unknowns: Array, setting: Setting) -> Array:
    """`(..., 2, 3)`: for the control's 0 and 1, the radians by which the echoed gate turns too
    far, and about Y and Z."""
    return errors_of(echoed(direction, unknowns, halves(direction, unknowns, setting)))


def echoed(
    direction: Direction, unknowns: Array, half: Complex, detuning_ghz: float = 0.0
) -> Complex:
    """The target's unitaries over the whole gate, from those over one half."""
    # The control spends half of its π pulse in each state.
    echo = turn(0.0, unknowns[..., STATIC_ZZ, None] / 2 + detuning_ghz, direction.echo.duration_ns)
    first = echo @ half
    return np.asarray((first[..., ::-1, :, :] * np.array([[1, -1], [-1, 1]])) @ first)


def errors_of(gates: Complex) -> Array:
    stay, flip = np.moveaxis(gates[..., 0], -1, 0)
    # A whole turn more changes only the unitary's sign.
    side = np.where(stay.real > SIGNS * flip.imag, 1, -1)
    stay, flip = side * stay, side * flip
    angle_rad = 2 * np.arctan2(-SIGNS * flip.imag, stay.real)
    return np.stack((angle_rad - np.pi / 2, 2 * flip.real, -2 * stay.imag), axis=-1)


def error_parts(errors_rad: Array) -> Array:
    """In one last axis, numbers whose squares add up to the gate error that those turns make."""
    return np.asarray(np.sqrt(0.1) * errors_rad.reshape(*errors_rad.shape[:-2], -1))


def coherent_error(errors_rad: Array) -> Array:
    return np.asarray(np.square(error_parts(errors_rad)).sum(axis=-1))


def wander_errors(direction: Direction, unknowns: Array, setting: Setting) -> Array:
    """The turns that one sigma of the target's slow noise adds."""
    moved = unknowns + direction.wander_ghz * np.isin(range(SKEW + 1), (SHIFT_0, SHIFT_1))
    still = echoed(direction, unknowns, halves(direction, unknowns, setting))
    off = echoed(direction, moved, halves(direction, moved, setting), direction.wander_ghz)
    # Set against the model's own gate, they stay small where that gate is far from a ZX90.
    return errors_of(turn(SIGNS / 4, 0.0, 1.0) @ still.conj().mT @ off)
