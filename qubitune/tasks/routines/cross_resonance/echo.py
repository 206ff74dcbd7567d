"""The flips that the echo leaves in the control, and how far they cancel.

While the target is excited, the ZZ detunes the two π pulses, and each leaves some of the control
unflipped. The two parts interfere. Their phase is what the half between them turns the control by
about Z, which is mostly the Stark shift. Their overlap is what it leaves of the target's state,
which is most where the rotary tone makes whole turns.
"""

import numpy as np

from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.cross_resonance.transmons import echo_errors

# One sigma of the Stark shift, as a share: always, and more at full scale from compression.
_STARK_ERROR, _COMPRESSED_ERROR = 0.07, 0.12


def flip_error(tones: Tones, unknowns: Array, setting: r.Setting) -> Array:
    direction, amplitude = tones.direction, abs(tones.cross)
    errors = echo_errors(direction.transmons, direction.echo, tones.crosstalk)
    energies_ghz = direction.dressed(direction.control_rabi_ghz(amplitude))[0]
    stark_ghz = energies_ghz[1] - energies_ghz[0] - direction.detuning_ghz
    # The shift goes with the power, of which a ramp has three eighths.
    stark_rad = 2 * np.pi * stark_ghz * (setting.duration_ns - 1.25 * setting.ramp_ns)
    phase_rad = stark_rad + np.pi * direction.static_zz_ghz[0] * setting.duration_ns
    doubt_rad = (_STARK_ERROR + _COMPRESSED_ERROR * amplitude**2) * stark_rad
    stays = r.halves(direction, unknowns, setting)[..., 1, 1]
    overlap = stays[..., 0].conj() * stays[..., 1] * np.exp(-1j * phase_rad - doubt_rad**2 / 2)
    return np.asarray(errors.flips + (errors.interference * overlap).real)
