"""The gate's error from wrong rotations of the target, which the long trains cancel."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.amplification import Amplified, amplify
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.pairs.rounds import pooled_points
from qubitune.tasks.task import Estimate

_FIRST_SHOTS, _MOST_ROUNDS = 32, 4
# Warm neighbours take some of the contrast, so a small error reads low.
_MARGIN = 1.3
# Of the aim. An error that is not small is known less well, and its doubt would refuse the gate.
_SPREAD_SHARE = 0.5


class Rotations(NamedTuple):
    error: Estimate
    last: Amplified


def measure_rotations(
    tones: Tones, gate: ZX90, aim: float
) -> Generator[Program, Readings, Rotations]:
    """Until the noise alone would make an error of `aim`, or the error is plainly larger."""
    budget, sharper = tones.direction.pair.budget(_FIRST_SHOTS), 1.0
    rounds: list[Amplified] = []
    while True:
        rounds.append((yield from amplify(tones, gate, budget, sharper)))
        errors_rad, sigmas_rad = pooled_points(*((a.errors_rad, a.sigmas_rad) for a in rounds))
        noise = float(r.coherent_error(sigmas_rad))
        value = max(float(r.coherent_error(errors_rad)) - noise, 0.0)
        spread = 0.1 * math.sqrt(np.sum(4 * (errors_rad * sigmas_rad) ** 2 + sigmas_rad**4))
        needed = max(noise / aim, (spread / (_SPREAD_SHARE * aim)) ** 2) * budget.precision**2
        times = min(needed - 1, 4.0) * len(rounds)
        is_done = times < 0.3 or value > 3 * spread + 8 * aim or len(rounds) >= _MOST_ROUNDS
        if is_done or rounds[-1].joint.is_faint or not budget.add_shots(max(min(times, 3), 1), 1.0):
            return Rotations(Estimate(_MARGIN * value, _MARGIN * spread), rounds[-1])
        sharper *= math.sqrt(max(min(times, 3), 1))
