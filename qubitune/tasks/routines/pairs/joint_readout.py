"""Both qubits' states, from a readout of the two at once.

Every job also prepares 00, 01, 10 and 11. They place the states in the IQ plane as the line is in
that job, with what each tone sees of the other qubit, so no stored classifier is needed. All is
linear in the readings, which a poor readout therefore makes noisy but does not bias.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Sweep
from qubitune.model.statuses import FitReliability
from qubitune.tasks.routines.noise import SIGNAL_SIGMAS, ShotNoise
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Finding

Array = NDArray[np.float64]

BASIS_STATES = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
"""In this order each qubit follows its 0 as often as its 1, in either state."""
SECOND_LEVEL = Estimate(1.6, 0.7)
"""How far a qubit's second excited level lies from the middle of the other two, in the units of z.
It is 3 for a small dispersive shift, and 1 for one as large as the resonator's width."""
_PARITIES = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


class Joint(NamedTuple):
    """A row for each point. The columns are the pair's two qubits and, from single shots, their
    product ZZ."""

    z: Array
    """1 for a qubit at rest, and -1 for one that was then flipped. So a warm qubit's own
    oscillation has full contrast, but it acts on the other as the mixture that it is."""
    sigma: Array
    start: Array
    """The z that the point began with, which is below 1 if the point before left excitation.
    Whatever a qubit's own pulses make of its z is in proportion to this."""
    off_axis: Array
    """Each qubit's signal across the line from its 0 to its 1, in the units of z. Its second
    excited level shows here, by about 1 if it is full."""
    off_axis_sigma: Array
    reference_sigma: Array
    """For each column, the error of its zero and of its scale, which all points share."""
    strength: Array
    """For each qubit, how far its references lie apart, in sigmas."""

    @property
    def is_faint(self) -> bool:
        return bool(self.strength.min() < SIGNAL_SIGMAS)

    @property
    def populations(self) -> Array:
        """Of 00, 01, 10 and 11, from single shots."""
        return np.asarray((1 + self.z @ _PARITIES.T) / 4)

    def part(self, points: slice | NDArray[np.int64] | NDArray[np.bool_]) -> "Joint":
        return Joint._make([*(each[points] for each in self[:-2]), *self[-2:]])


def measure_joint(
    pair: Pair, budget: ShotBudget, *sweeps: Sweep, single_shot: bool = False, references: int = 0
) -> Generator[Program, Readings, Joint]:
    """One round, with the points of all `sweeps` in order. Each of the four states is prepared
    `references` times, by default more often for more points."""
    repeats = references or math.ceil(math.sqrt(sum(sweep.points for sweep in sweeps)) / 4)
    flipped = np.tile(BASIS_STATES, (repeats, 1))
    program = budget.program(*sweeps, pair.sweep(*pair.flips(flipped)))
    iq = np.concatenate((yield replace(program, single_shot=single_shot)))
    joint = _read(iq.reshape(len(iq), 2, -1), 1.0 - 2 * flipped, _residues(pair, program), program)
    budget.noise = ShotNoise(float(joint.off_axis_sigma.max()) * math.sqrt(program.shots), 2.0)
    return joint.part(slice(-len(flipped)))


def no_signal(pair: Pair, joint: Joint) -> Finding:
    qubit = pair.qubits[int(joint.strength.argmin())]
    reason = f"A π pulse leaves no clear mark on the readout of Q{qubit}."
    return Finding("NO_SIGNAL", reason, reliability=FitReliability.NO_FIT)


def parities(states: NDArray[np.int64]) -> Array:
    """The three columns of z, for each row of two bits."""
    return _with_product(np.where(states, -1.0, 1.0))


def _residues(pair: Pair, program: Program) -> Array:
    """The share of each qubit's excitation that the next point starts with."""
    if not pair.context.capabilities.keeps_shot_order:
        return np.zeros(2)
    t1_ns = np.array([lifetime_ns(own, "t1") or 1.0 for own in pair.context.qubits.values()])
    return np.asarray(np.exp(-program.rest_ns / t1_ns))


def _with_product(columns: Array) -> Array:
    return np.concatenate((columns, columns[:, :1] * columns[:, 1:]), axis=1)


def _read(iq: NDArray[np.complex128], signs: Array, residues: Array, program: Program) -> Joint:
    """`iq` is `(points, 2, shots or 1)`, and ends with the references, whose z has `signs`."""
    count, has_shots = len(signs), iq.shape[2] > 1
    means = iq[-count:].mean(axis=2)
    half_swing = (means * signs).mean(axis=0)
    scaled = (iq - means.mean(axis=0)[:, None]) / np.where(half_swing, half_swing, 1.0)[:, None]
    widened = _with_product if has_shots else np.asarray
    features = widened(scaled.real)

    start = np.ones((len(iq), 2))
    # The first reference's start follows from the z before it, whose scale follows from theirs.
    for _ in range(3):
        for at in range(1 - count, 0):
            start[at] = 1 - residues * (1 - signs[at - 1] * start[at - 1])
        known = np.column_stack((np.ones(count), widened(signs * start[-count:])))
        response = np.linalg.lstsq(known, features[-count:].mean(axis=2))[0]
        unmixing = np.linalg.pinv(response[1:])
        z = (features.mean(axis=2) - response[0]) @ unmixing
        start = 1 - residues * (1 - np.clip(np.roll(z[:, :2], 1, axis=0), -1, 1))

    gain = np.abs(np.diag(unmixing)[:2])
    off_axis = scaled.imag.mean(axis=2) * gain
    if has_shots:
        noise = np.median(scaled.imag.var(axis=2, ddof=1), axis=0) * gain**2
        spread = (unmixing.T @ features).var(axis=2, ddof=1)
        # A point's own few shots would give the lucky ones too much weight.
        variance = np.maximum((spread + z**2).mean(axis=0) - z**2, spread.mean(axis=0) / 4)
    else:
        # Steps between neighbours pass over leakage, which changes slowly along a sweep.
        noise = np.mean(np.diff(off_axis, axis=0) ** 2, axis=0) / 2 * program.shots
        variance = noise + np.clip(1.15 - z**2, 0.15, None)
    sigma = np.sqrt(variance / program.shots) + 1e-12
    reference_sigma = np.sqrt(np.mean(sigma[-count:] ** 2, axis=0) / count)
    across = np.broadcast_to(np.sqrt(noise / program.shots) + 1e-12, off_axis.shape)
    strength = (half_swing != 0) / reference_sigma[:2]
    return Joint(z, sigma, widened(start), off_axis, across, reference_sigma, strength)
