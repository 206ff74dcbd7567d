"""How much faster the pulsed qubit relaxes and dephases under the gate than at rest.

Flux noise dephases it, and a lossy defect at a frequency that the pulse visits relaxes it. Both
belong to the gate's coherence limit, since no calibration takes them away.
"""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Align, Program, Readings, Repeat
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cz.model import SWAP_WEIGHT
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.cz.spacer import Spacer
from qubitune.tasks.routines.pairs.coherence_limit import coherence_limit
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import measure_to, pooled, scaled, total
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate

FIRST_SHOTS, POINT_SIGMA = 700, 0.04
"""That error of z gives the coherence limit to about a seventh."""
_MOST_GATES, _SHARE_OF_LIFETIME = 64, 0.6
# Whether the gates' flux pulses play.
_PLAYED = np.array([1.0, 1.0, 0.0, 0.0])
# Swaps that add up would pass for decay, and they cannot add up with both of these spacers.
_TURNS = np.array([0.0, 0.2, 0.0, 0.2])
_APART_SIGMAS = 2.0
# The average error for each share of its coherence that the pulsed qubit loses. It is 0.4 at rest.
# In the swing the higher qubit holds up to two excitations, and the lower one none.
_HIGHER_WEIGHT, _LOWER_WEIGHT = 0.75, 0.36
# An echo that keeps less than this tells little, so trains this many times shorter are played.
_LEAST_LEFT, _TIMES_SHORTER = 0.15, 4


class Decay(NamedTuple):
    """In one gate. Noise may make either negative."""

    lost: Estimate
    """Of the qubit's excitation."""
    dephased: Estimate
    """Of its coherence, beyond what that loss takes."""
    gates: int
    """In the trains."""
    joint: Joint


def lost_in(rounds: Sequence[Decay]) -> Estimate:
    return _positive(pooled(each.lost for each in rounds))


def dephased_in(rounds: Sequence[Decay]) -> Estimate:
    return _positive(pooled(each.dephased for each in rounds))


def faded_by(rounds: Sequence[Decay]) -> float:
    """Of the qubit's coherence, by both."""
    return dephased_in(rounds).value + lost_in(rounds).value / 2


def pulsed_limit(resonance: Resonance, gate: CZ, rounds: Sequence[Decay]) -> Estimate | None:
    """The gate's coherence limit: from the stored lifetimes, and the further decay of these."""
    at_rest = coherence_limit(resonance.pair, float(gate.gate_ns))
    weight = _HIGHER_WEIGHT if resonance.sign > 0 else _LOWER_WEIGHT
    further = scaled(weight, dephased_in(rounds)), scaled(SWAP_WEIGHT, lost_in(rounds))
    return at_rest and total(at_rest, *further)


def measure_decay(
    resonance: Resonance, gate: CZ, budget: ShotBudget, sigma: float, most: int = _MOST_GATES
) -> Generator[Program, Readings, Decay]:
    pair, spacer = resonance.pair, Spacer.beside(resonance, gate)
    t2_ns = lifetime_ns(resonance.line, "t2_echo") or resonance.coherence_ns
    affordable = _SHARE_OF_LIFETIME * t2_ns / (gate.gate_ns + spacer.duration_ns)
    count = 2 * max(int(min(affordable, most, resonance.most_cycles)) // 2, 1)
    cycle = *gate.flux_steps(_PLAYED), *spacer.steps(_TURNS)
    flip, half = pair.x180(gate.pulsed), pair.x90(gate.pulsed)
    train = Align(), Repeat(cycle, count // 2), Align()
    sweeps = pair.sweep(flip, *train, *train), pair.sweep(half, *train, flip, *train, half)
    joint = yield from measure_to(sigma, pair, budget, gate.pulsed, *sweeps, single_shot=True)
    z, errors, start = (
        each[:, pair.column(gate.pulsed)].reshape(2, -1)
        for each in (joint.z, np.hypot(joint.sigma, joint.reference_sigma), joint.start)
    )
    echoes = z[1] / start[1]
    if echoes[_PLAYED > 0].max() < _LEAST_LEFT and count > 2 and not joint.is_faint:
        return (yield from measure_decay(resonance, gate, budget, sigma, count // _TIMES_SHORTER))
    lost = _rate((1 - z[0]) / (1 + start[0]), errors[0] / (1 + start[0]), count)
    faded = _rate(echoes, errors[1] / start[1], count)
    return Decay(lost, faded._replace(value=faded.value - max(lost.value, 0.0) / 2), count, joint)


def _positive(estimate: Estimate) -> Estimate:
    return estimate._replace(value=max(estimate.value, 0.0))


def _rate(left: Array, errors: Array, count: int) -> Estimate:
    """From each point with gates, against its twin without."""
    left = np.maximum(left, errors)
    (pulsed, idle), shares = left.reshape(2, -1), (errors / left).reshape(2, -1)
    rates = np.log(idle / pulsed) / count, np.hypot(*shares) / count
    less, more = sorted(map(Estimate._make, np.transpose(rates).tolist()))
    is_apart = more.value - less.value > _APART_SIGMAS * math.hypot(less.error, more.error)
    return less if is_apart else pooled((less, more))
