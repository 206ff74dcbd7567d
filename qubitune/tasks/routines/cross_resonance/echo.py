"""The flips that the echo leaves in the control, and how far they cancel.

While the target is excited, the ZZ detunes the two π pulses, and each leaves some of the control
unflipped. The two parts interfere. Their phase is what the half between them turns the control by
about Z, which is mostly the Stark shift. Their overlap is what it leaves of the target's state,
which is most where the rotary tone makes whole turns.
"""

import numpy as np

from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.cross_resonance.transmons import echo_errors

# One sigma of the Stark shift, as a share: always, and more at full scale from compression.
_STARK_ERROR, _COMPRESSED_ERROR = 0.07, 0.12


def flip_parts(tones: Tones, amplitude: Array | float, setting: r.Setting, half: Complex) -> Array:
    """In a last axis, three numbers whose squares add up to the gate's error from flips. `half` is
    the target's response to the setting, at that amplitude of the cross tone."""
    direction = tones.direction
    flips, interference, _ = echo_errors(direction.transmons, direction.echo, tones.crosstalk)
    overlap = _overlap(direction, amplitude, setting, half) * np.exp(1j * np.angle(interference))
    together = np.sqrt(abs(interference) / 2) * (1 + overlap)
    apart = np.sqrt(np.abs(flips - abs(interference) / 2 * (1 + np.abs(overlap) ** 2)))
    return np.stack((together.real, together.imag, apart), axis=-1)


def flip_error(tones: Tones, unknowns: Array, setting: r.Setting) -> Array:
    half = r.halves(tones.direction, unknowns, setting)
    return np.asarray(np.square(flip_parts(tones, abs(tones.cross), setting, half)).sum(axis=-1))


def _overlap(
    direction: Direction, amplitude: Array | float, setting: r.Setting, half: Complex
) -> Complex:
    """Of the two parts, as a mean over what is unknown of the Stark shift."""
    energies_ghz = direction.dressed(direction.control_rabi_ghz(amplitude))[0]
    stark_ghz = energies_ghz[..., 1] - energies_ghz[..., 0] - direction.detuning_ghz
    # The shift goes with the power, of which a ramp has three eighths.
    stark_rad = 2 * np.pi * stark_ghz * (setting.duration_ns - 1.25 * setting.ramp_ns)
    phase_rad = stark_rad + np.pi * direction.static_zz_ghz[0] * setting.duration_ns
    doubt_rad = (_STARK_ERROR + _COMPRESSED_ERROR * amplitude**2) * stark_rad
    stays = half[..., 0, 1, 1].conj() * half[..., 1, 1, 1]
    return np.asarray(stays * np.exp(-1j * phase_rad - doubt_rad**2 / 2))
