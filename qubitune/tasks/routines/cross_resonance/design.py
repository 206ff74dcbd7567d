"""The gate to start from: an amplitude, a ramp, and the setting that the model gives them."""

from typing import NamedTuple

import numpy as np

from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.drives import (
    SLOWEST_ZX_GHZ,
    Drive,
    cost_of,
    measured_drive,
    most_amplitude,
    probing_amplitude,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.shaping import first_setting, on_grid
from qubitune.tasks.routines.cross_resonance.tones import Tones

# Of the allowed excess. With fewer flips than this, the drive that was chosen will do.
_HARMLESS_SHARE = 0.2
# Over the cost of any gate that is worth a try.
_BARRED = 1e3
_SHARES = (0.5, 0.7, 0.85, 1.2, 1.45, 1.75, 2.1, 2.6)


class Design(NamedTuple):
    tones: Tones
    ramp_ns: float
    setting: r.Setting
    cost: float


def best_design(tones: Tones, least_limit: float = 0.0) -> Design:
    """Where the static ZZ matters, its errors cancel at only some amplitudes, so those around are
    searched too. No gate may be so fast that its coherence limit is below `least_limit`."""
    direction, drive = tones.direction, _drive(tones)
    found = [_designed(tones, least_limit)]
    if direction.echo_errors.flips > _HARMLESS_SHARE * drive.allowed:
        # Up to there, tomography has seen the tones.
        most = min(1.3 * probing_amplitude(drive), most_amplitude(direction))
        amplitudes = (share * drive.amplitude for share in _SHARES)
        found += [_designed(tones.at(each), least_limit) for each in amplitudes if each < most]
    tones, ramp_ns, setting, cost = min(found, key=lambda each: each.cost)
    return Design(tones, ramp_ns, on_grid(tones, tones.unknowns()[0], setting, ramp_ns), cost)


def _drive(tones: Tones) -> Drive:
    return measured_drive(tones.direction, abs(tones.cross), tones.zx_ghz)


def _designed(tones: Tones, least_limit: float) -> Design:
    drive, echo_ns = _drive(tones), float(tones.direction.echo.duration_ns)
    usual_ns = 1 / (8 * drive.zx_ghz) + drive.ramp_ns + echo_ns

    def cost(duration_ns: Array, errors: Array) -> Array:
        limit = drive.limit * (duration_ns + echo_ns) / usual_ns
        is_barred = (limit < least_limit) | (duration_ns - drive.ramp_ns > 1 / (8 * SLOWEST_ZX_GHZ))
        cost = cost_of(tones.direction, limit, drive.from_lines, errors)
        return np.where(is_barred, _BARRED + cost, cost)

    return Design(
        tones, drive.ramp_ns, *first_setting(tones, tones.unknowns()[0], drive.ramp_ns, cost)
    )
