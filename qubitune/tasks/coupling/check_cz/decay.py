"""How much faster the pulsed qubit relaxes and dephases under the gate than at rest.

Flux noise dephases it, which belongs to the coherence limit. A lossy defect at a frequency that the
pulse visits relaxes it, and leaves no peak in a train, since it keeps no phase.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Align, Program, Readings, Repeat
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.cz.spacer import Spacer
from qubitune.tasks.routines.pairs.rounds import measure_to, pooled
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate

_MOST_GATES, _MOST_ECHOED_GATES, _SHARE_OF_LIFETIME = 256, 32, 0.6
# Whether the gates' flux pulses play. Each choice follows the other as often as itself.
_PLAYED = np.array([1.0, 1.0, 0.0, 0.0])
# Swaps that add up would pass for dephasing, and they cannot add up with both of these spacers.
_TURNS = np.array([0.0, 0.2, 0.0, 0.2])
_APART_SIGMAS = 2.0


class Decay(NamedTuple):
    """In one gate. Noise may make either negative."""

    lost: Estimate
    """Of the qubit's excitation."""
    dephased: Estimate
    """Of its coherence, beyond what that loss takes."""


def measure_decay(
    resonance: Resonance, gate: CZ, budget: ShotBudget, sigma: float
) -> Generator[Program, Readings, Decay]:
    pair, spacer = resonance.pair, Spacer.beside(resonance, gate)
    t1_ns, t2_ns = (
        _SHARE_OF_LIFETIME * (lifetime_ns(resonance.line, name) or resonance.coherence_ns)
        for name in ("t1", "t2_echo")
    )
    count = int(np.clip(t1_ns / gate.gate_ns, 1, _MOST_GATES))
    echoed = int(np.clip(t2_ns / (gate.gate_ns + spacer.duration_ns) / 2, 1, _MOST_ECHOED_GATES))
    flip, half, gates = pair.x180(gate.pulsed), pair.x90(gate.pulsed), gate.flux_steps(_PLAYED)
    train = Align(), Repeat((*gates, *spacer.steps(_TURNS)), echoed), Align()
    sweeps = (
        pair.sweep(flip, Align(), Repeat(gates, count)),
        pair.sweep(half, *train, flip, *train, half),
    )
    joint = yield from measure_to(sigma, pair, budget, gate.pulsed, *sweeps, single_shot=True)
    pulsed, partner = pair.column(gate.pulsed), pair.column(gate.partner)
    decays, echoes = joint.part(slice(len(_PLAYED))), joint.part(slice(len(_PLAYED), None))

    # What has swapped to the partner is not lost.
    excited = (2 - decays.z[:, :2].sum(axis=1)) / 2
    excited -= (1 - decays.start[:, partner]) / 2 * np.mean(excited)
    ready = (1 + decays.start[:, pulsed]) / 2
    lost = pooled(_rates(excited / ready, np.hypot(*decays.sigma[:, :2].T) / 2 / ready, count))

    errors = np.hypot(echoes.sigma, joint.reference_sigma)
    sizes, errors = ((each / echoes.start)[:, pulsed] for each in (echoes.z, errors))
    less, more = sorted(_rates(sizes, errors, 2 * echoed))
    is_apart = more.value - less.value > _APART_SIGMAS * math.hypot(less.error, more.error)
    faded = less if is_apart else pooled((less, more))
    return Decay(lost, faded._replace(value=faded.value - max(lost.value, 0.0) / 2))


def _rates(left: Array, errors: Array, count: int) -> list[Estimate]:
    """For each point with gates, against its twin without."""
    left = np.maximum(left, errors)
    (pulsed, idle), shares = left.reshape(2, -1), (errors / left).reshape(2, -1)
    rates = np.log(idle / pulsed) / count, np.hypot(*shares) / count
    return [Estimate(float(value), float(error)) for value, error in zip(*rates, strict=True)]
