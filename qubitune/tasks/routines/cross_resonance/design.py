"""The gate to play: an amplitude and a setting, which follow what is learnt of the response."""

from typing import NamedTuple

import numpy as np

from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.drives import (
    BARRED_COST,
    LARGEST_LIMIT,
    SLOWEST_ZX_GHZ,
    Drive,
    cost_of,
    measured_drive,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.search import Searched, search
from qubitune.tasks.routines.cross_resonance.shaping import first_setting, next_setting, on_grid
from qubitune.tasks.routines.cross_resonance.tones import Tones


class Shaped(NamedTuple):
    """It keeps the amplitude of its tones."""

    tones: Tones
    setting: r.Setting
    ramp_ns: float
    """The best one. The setting's makes up for the time grid."""

    @property
    def amplitude(self) -> float:
        return abs(self.tones.cross)

    def corrected(self, unknowns: Array) -> "Shaped":
        return self._replace(setting=next_setting(self.tones, unknowns, self.setting, self.ramp_ns))


Design = Shaped | Searched


def needs_search(tones: Tones) -> bool:
    return _drive(tones).is_searched


def best_design(tones: Tones, least_limit: float = 0.0) -> Design:
    """No gate may be so fast that its coherence limit is below `least_limit`."""
    found: list[tuple[Design, float]] = [_shaped(tones, least_limit)]
    # Only the search can leave an amplitude that is too fast for that.
    if needs_search(tones) or (least_limit and found[0][1] > BARRED_COST):
        found.append(search(tones, least_limit))
    return min(found, key=lambda each: each[1])[0]


def _drive(tones: Tones) -> Drive:
    return measured_drive(tones.direction, abs(tones.cross), tones.zx_ghz)


def _shaped(tones: Tones, least_limit: float) -> tuple[Shaped, float]:
    """With its cost."""
    drive, echo_ns = _drive(tones), float(tones.direction.echo.duration_ns)
    usual_ns = 1 / (8 * drive.zx_ghz) + drive.ramp_ns + echo_ns

    def cost(duration_ns: Array, errors: Array) -> Array:
        limit = drive.limit * (duration_ns + echo_ns) / usual_ns
        is_barred = (limit < least_limit) | (limit > LARGEST_LIMIT)
        is_barred |= duration_ns - drive.ramp_ns > 1 / (8 * SLOWEST_ZX_GHZ)
        cost = cost_of(tones.direction, limit, drive.from_lines, errors)
        return np.where(is_barred, BARRED_COST + cost, cost)

    unknowns = tones.unknowns()[0]
    setting, least = first_setting(tones, unknowns, drive.ramp_ns, cost)
    return Shaped(tones, on_grid(tones, unknowns, setting, drive.ramp_ns), drive.ramp_ns), least
