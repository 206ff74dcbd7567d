"""What the gate moves between states, from trains in which those small amounts add up.

The spacer between the gates is swept over a turn. Somewhere in that turn each transfer adds up in
phase, to a peak that grows with the square of the number of gates. A transfer so large
that the train swings over and back would pass for a small one, so a shorter train is swept too.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Align, Program, Readings, Repeat
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cz.model import LEAK_WEIGHT, SWAP_WEIGHT
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.cz.spacer import MOST_TURNS, SCALE_ERROR, Spacer
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import measure_to, pooled_points
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

_LEAST_GATES, _MOST_GATES, _TIMES_SHORTER = 4, 28, 2
# Of the coherence across a train, as an exponent. It leaves half of a peak.
_FADING = 2.5
# A peak is 0.9 turns over the number of gates wide, and holds a point wherever it lies.
_STEP_TURNS = 0.8
# The error of a transfer is taken from how much more of it is this many sigmas less likely.
_PROFILE_SIGMAS, _LARGE_SIGMAS = 4.5, 3.5


class TransferPeak(NamedTuple):
    share: Estimate
    """What one gate transfers."""
    fit: Array


@dataclass(frozen=True)
class Transfers:
    """Arrays have a row for each of `names`, and a column for each train."""

    names: tuple[str, ...]
    counts: Array
    turns: Array
    kept: Array
    """The share of a peak that decay leaves."""
    shares: Array
    sigma: Array
    joint: Joint

    def pooled(self, later: "Transfers") -> "Transfers":
        shares, sigma = pooled_points((self.shares, self.sigma), (later.shares, later.sigma))
        return replace(later, shares=shares, sigma=sigma)

    @property
    def errors(self) -> list[Estimate]:
        """What each adds to the gate's average error. Noise only adds to them."""
        weights = LEAK_WEIGHT, LEAK_WEIGHT, SWAP_WEIGHT, SWAP_WEIGHT
        return [
            Estimate(weight * peak.share.value, weight * peak.share.error)
            for weight, peak in zip(weights, self.peaks, strict=True)
        ]

    @cached_property
    def peaks(self) -> list[TransferPeak]:
        count = int(self.counts.max())
        # Up to a train that swings over and back, and sparsely beyond. A gate that transfers
        # nearly all would look like none here, but it leaves no fringe to read its phases from.
        near_rad = np.linspace(0, 1, 40) ** 1.5 * np.pi / count
        angles_rad = np.append(near_rad, np.geomspace(near_rad[-1], np.pi / 3, 13)[1:])
        scales = 1 + SCALE_ERROR * np.array([-1, 0, 1, 2])
        centres = np.linspace(0, 1, 3 * count, endpoint=False)
        off_turns = (scales[:, None, None] * self.turns - centres[:, None]).reshape(
            -1, len(self.turns)
        )
        cycle_rad = np.arccos(np.multiply.outer(np.cos(angles_rad), np.cos(np.pi * off_turns)))
        growth = (np.sin(self.counts * cycle_rad) / np.maximum(np.sin(cycle_rad), 1e-9)) ** 2
        each = np.sin(angles_rad) ** 2
        shapes = self.kept * each[:, None, None] * growth
        rows = zip(self.shares, self.sigma, strict=True)
        return [_peak(each, shapes, self.counts, *row) for row in rows]

    @property
    def traces(self) -> tuple[Trace, ...]:
        return tuple(
            Trace(
                f"{count:.0f} gates",
                "spacer (turns)",
                *(each[self.counts == count] for each in (self.turns, shares, peak.fit)),
                y_label="share",
                sigma=sigma[self.counts == count],
                y_span=(0, 0.5),
                panel=name,
            )
            for name, shares, sigma, peak in zip(
                self.names, self.shares, self.sigma, self.peaks, strict=True
            )
            for count in np.unique(self.counts)[::-1]
        )


def measure_transfers(
    resonance: Resonance,
    gate: CZ,
    faded: float,
    lost: float,
    wander_rad2: float,
    budget: ShotBudget,
    sigma: float,
) -> Generator[Program, Readings, Transfers]:
    """Beyond its decay at rest, in one gate the pulsed qubit loses these shares of its coherence
    and of its excitation, and slow noise gives its phase that variance."""
    pair, spacer = resonance.pair, Spacer.beside(resonance, gate)
    cycle_ns = float(gate.gate_ns + spacer.duration_ns)
    fading = faded + cycle_ns / resonance.coherence_ns
    t1_ns = (
        lifetime_ns(own, "t1") or resonance.coherence_ns for own in pair.context.qubits.values()
    )
    relaxing = lost + sum(cycle_ns / each for each in t1_ns)
    count = int(
        np.clip(
            _FADING / (fading + relaxing + math.sqrt(wander_rad2 / 2)), _LEAST_GATES, _MOST_GATES
        )
    )
    count = int(min(count, resonance.most_cycles))
    widest = min(1.1 + 2 * resonance.idle_ghz.error / resonance.drop_ghz, MOST_TURNS)
    trains = [
        (each, turns, _kept(each, fading, wander_rad2) * math.exp(-relaxing * each / 3))
        for each in (count, count // _TIMES_SHORTER)
        for turns in np.arange(0, widest, _STEP_TURNS / each)
    ]
    counts, turns, kept = np.array(trains).T
    sweep = pair.sweep(
        pair.x180(gate.pulsed),
        pair.x180(gate.partner, where=np.repeat([1, 0], len(turns))),
        Align(),
        Repeat(
            (*gate.flux_steps(), *spacer.steps(np.tile(turns, 2))),
            np.tile(counts, 2).astype(np.int64),
        ),
    )
    joint = yield from measure_to(sigma, pair, budget, gate.partner, sweep, single_shot=True)
    z, errors, start = (each[:, :2].reshape(2, len(turns), 2) for each in joint[:3])
    lower, higher, pulsed, partner = map(
        pair.column, (resonance.lower, resonance.higher, gate.pulsed, gate.partner)
    )
    fallen = (z + start)[0] / 2
    risen, gone = (start - z)[1, :, partner] / 2, (z + start)[1, :, pulsed] / 2
    # What the point before left excited takes no part.
    ready = ((1 + start) / 2).prod(axis=2)[[0, 0, 1, 1]]
    shares = np.array([fallen[:, lower], fallen[:, higher], risen, gone - risen]) / ready
    errors = np.array(
        [*errors[0].T[[lower, higher]], errors[1, :, partner], np.hypot(*errors[1].T)]
    )
    names = (
        f"11 to level 2 of Q{resonance.higher}",
        f"11 to level 2 of Q{resonance.lower}",
        f"Q{gate.pulsed} to Q{gate.partner}",
        f"Q{gate.pulsed} to elsewhere",
    )
    # One sigma for a row, since a point's own would make a peak's points count for least.
    row_sigma = np.sqrt(np.mean((errors / 2 / ready) ** 2, axis=1, keepdims=True))
    return Transfers(names, counts, turns, kept, shares, row_sigma + 0 * shares, joint)


def _kept(count: int, fading: float, wander_rad2: float) -> float:
    apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return float(np.mean(np.exp(-fading * apart - wander_rad2 * apart**2 / 2)))


def _peak(
    transfers: Array, shapes: Array, counts: Array, shares: Array, sigma: Array
) -> TransferPeak:
    """`shapes` has the curves for each of `transfers`. Decay adds a constant to each train's."""
    misses, is_long = shares - shapes, counts == counts.max()
    squares = sum(misses[..., own].var(axis=2) * own.sum() for own in (is_long, ~is_long))
    squares = squares / np.mean(sigma**2)
    profile = squares.min(axis=1)
    # Large transfers have many shapes, so noise alone often fits one a little better.
    is_large = transfers > (np.pi / 2 / counts.max()) ** 2
    best, least = int((profile + is_large * _LARGE_SIGMAS**2).argmin()), profile.min()
    # A misfit widens the error, as a peak that dephasing has broadened does.
    sigmas = np.sqrt((profile - least) / max(least / (len(shares) - 4), 1.0))
    last = int(np.flatnonzero(sigmas < _PROFILE_SIGMAS)[-1])
    most = np.interp(_PROFILE_SIGMAS, sigmas[last : last + 2], transfers[last : last + 2])
    chosen = best, int(squares[best].argmin())
    share = Estimate(float(transfers[best]), float(most - transfers[best]) / _PROFILE_SIGMAS)
    floors = (misses[chosen][own].mean() for own in (is_long, ~is_long))
    return TransferPeak(share, shapes[chosen] + np.where(is_long, *floors))
