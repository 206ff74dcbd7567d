"""Single points that probe a flux pulse: how they are played, predicted and fitted."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Align, Program, Readings, Repeat, Step, Sweep
from qubitune.tasks.analysis.fitting.gauss_newton import damped_least_squares, least_squares
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cz import model as m
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.cz.spacer import Spacer
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import measure_to
from qubitune.tasks.routines.shot_budget import ShotBudget

# The model is not exact, and least so for the pulses of earlier rounds, which lie further off.
_MODEL_ERROR, _AGEING, _OLDEST = 0.02, 1.6, 5
_DRAWS, _STARTS = 400, 7


class Probe(NamedTuple):
    """Without a phase it starts from 11, and reads how much has swung over. With one it is an echo
    of the lower qubit, with a train on either side, and reads the conditional phase of one."""

    first: float
    second: float
    length_ns: float
    ramp_ns: float
    gates: int = 1
    turns: float = 0.0
    phase_rad: float = math.nan

    @property
    def form(self) -> tuple[float, bool, bool, bool]:
        """Probes of one form can share a sweep."""
        return self.ramp_ns, not self.second, not self.length_ns, math.isnan(self.phase_rad)


class ProbeData(NamedTuple):
    probes: Sequence[Probe]
    shares: Array
    """Of the lower qubit's 0."""
    sigma: Array
    joint: Joint


@dataclass
class Prober:
    resonance: Resonance
    budget: ShotBudget
    spacer: Spacer | None = None
    """Without one, each probe is one pulse."""
    rounds: list[ProbeData] = field(default_factory=list)

    def measure(
        self, probes: Sequence[Probe], sigma: float
    ) -> Generator[Program, Readings, ProbeData]:
        resonance, pair = self.resonance, self.resonance.pair
        sweeps = [self._sweep(list(same)) for _, same in groupby(probes, lambda each: each.form)]
        joint = yield from measure_to(
            2 * sigma, pair, self.budget, resonance.lower, *sweeps, single_shot=True
        )
        own, other = pair.column(resonance.lower), pair.column(resonance.higher)
        is_echo = np.isfinite([each.phase_rad for each in probes])
        # What the point before left excited takes no part.
        scale = np.where(is_echo, 2.0, (1 + joint.start[:, own]) * (1 + joint.start[:, other]) / 2)
        shares = (joint.z[:, own] + np.where(is_echo, 1.0, joint.start[:, own])) / scale
        shares[is_echo] = 0.5 + ((shares - 0.5) / joint.start[:, :2].prod(axis=1))[is_echo]
        errors = np.hypot(joint.sigma[:, own], joint.reference_sigma[own]) / scale
        return ProbeData(probes, shares, errors, joint)

    def predicted(self, unknowns: Array, probes: Sequence[Probe]) -> Array:
        """The probes are the last axis."""
        u = m.Unknowns.of(unknowns[..., None, :])
        *lobes, counts, turns, phases_rad = np.array(probes).T
        pulse, is_echo = m.Lobes(*lobes), np.isfinite(phases_rad)
        state = m.train(u, m.swing(u, pulse, self.sample_ns), counts, turns)
        pulsed_ns = counts * pulse.length_ns * (1 + (pulse.second != 0))
        kept = np.exp(-np.abs(np.where(is_echo, u.echo_fading_ghz, u.fading_ghz)) * pulsed_ns)
        # The spacers alone fade too, by about this.
        spacers_ns = counts * (self.spacer.duration_ns if self.spacer else 0.0)
        kept = kept * np.exp(-spacers_ns / self.resonance.coherence_ns / 2)
        swung = u.contrast * kept * np.abs(state[..., 1]) ** 2 + (1 - kept) * np.clip(u.faded, 0, 1)
        echo = state[..., 0] * np.exp(-1j * (np.nan_to_num(phases_rad) + u.pulses_zz_rad))
        return np.asarray(np.where(is_echo, (1 + u.contrast * kept * echo.real) / 2, swung))

    def fitted(self, prior: m.Belief, last: m.Belief, ageing: float = _AGEING) -> m.Belief:
        """To all of `rounds`. It looks for the solution wherever `last` leaves room for one."""
        probes = [probe for seen in self.rounds for probe in seen.probes]
        shares = np.concatenate([seen.shares for seen in self.rounds])
        sigma = np.concatenate(
            [
                np.hypot(seen.sigma, _MODEL_ERROR * ageing ** min(age, _OLDEST))
                for age, seen in list(enumerate(self.rounds[::-1]))[::-1]
            ]
        )
        errors, scales = np.array(prior.error), np.array(last.error)

        def residuals(unknowns: Array) -> Array:
            misses = (self.predicted(unknowns, probes) - shares) / sigma
            return np.concatenate((misses, (unknowns - prior.mean) / errors), axis=-1)

        def best(stack: Array, count: int) -> Array:
            return np.asarray(stack[np.argsort((residuals(stack) ** 2).sum(axis=-1))[:count]])

        starts = np.vstack((last.mean, best(last.draws(_DRAWS), _STARTS)))
        solved = best(damped_least_squares(residuals, starts, scales, steps=7), 1)[0]
        solved = damped_least_squares(residuals, solved, scales, steps=10)
        return m.Belief(solved, least_squares(residuals, solved, scales, steps=1)[1])

    def misfit(self, belief: m.Belief, seen: ProbeData) -> float:
        """The root mean square of a round's residuals, in sigmas."""
        misses = self.predicted(belief.mean, seen.probes) - seen.shares
        return math.sqrt(np.mean((misses / np.hypot(seen.sigma, _MODEL_ERROR)) ** 2))

    def r2(self, belief: m.Belief) -> float:
        """Against the half-way reading of a signal without contrast."""
        misses, swings = np.hstack(
            [
                (self.predicted(belief.mean, seen.probes) - seen.shares, seen.shares - 0.5)
                for seen in self.rounds
            ]
        )
        return 1 - float(misses @ misses / (swings @ swings))

    @property
    def sample_ns(self) -> float:
        return self.resonance.pair.context.capabilities.sample_period_ns

    def _sweep(self, probes: list[Probe]) -> Sweep:
        resonance, pair = self.resonance, self.resonance.pair
        first, second, length_ns, _, counts, turns, phases_rad = np.array(probes).T
        gate = resonance.gate(first, second, length_ns, probes[0].ramp_ns)
        cycle: tuple[Step, ...] = gate.flux_steps() if probes[0].length_ns else ()
        if self.spacer:
            cycle = (Repeat((*cycle, *self.spacer.steps(turns)), counts.astype(np.int64)),)
        played, flips = (Align(), *cycle, Align()), [pair.x180(qubit) for qubit in pair.qubits]
        if math.isnan(probes[0].phase_rad):
            return pair.sweep(*flips, *played)
        lower = resonance.lower
        return pair.sweep(pair.x90(lower), *played, *flips, *played, pair.x90(lower, phases_rad))
