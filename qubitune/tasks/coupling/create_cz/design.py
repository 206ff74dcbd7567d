"""The pulses that the model says make a CZ, and the probes that tell most about one.

At each length there are a few: their lobes are a little longer than a swing needs and a little off
resonance, and their ramps make the phase between the lobes come out right.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.cz import CZ
from qubitune.tasks.analysis.fitting.gauss_newton import damped_least_squares
from qubitune.tasks.coupling.create_cz.bystanders import bystander_error
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex
from qubitune.tasks.routines.cz import model as m
from qubitune.tasks.routines.cz.probes import Probe
from qubitune.tasks.routines.cz.resonance import RAMPS_LOST, Resonance
from qubitune.tasks.routines.cz.spacer import MOST_TURNS
from qubitune.tasks.routines.pairs.coherence_limit import coherence_limit

_LENGTHS, _LONGEST_START_NS = 10, 12.0
# A shorter ramp hardly moves any sample, so it sets nothing and cannot be read back from them.
_SHORTEST_RAMP_SAMPLES, _SHORTEST_RAMP_NS, _LONGEST_RAMP_NS = 0.8, 1.5, 16.0
# The phase that the ramp's length sets must move the leakage at least this much, or no small
# correction is sure to reach it. It is about the lobes' detuning over the swing's rate.
_LEAST_LEVER, _USUAL_LEVER, _MOST_DETUNING_RATES = 0.16, 0.4, 1.0
_SOLVED_ERROR, _NUDGE = 1e-7, 1e-3
# What decay adds counts for this share, since only the rest of the error must be small.
_DECAY_SHARE, _USUAL_ERROR_PER_NS = 0.25, 3e-5
# A pulse that has been probed is given up only for one that is better by this error.
_WORTH_CHANGING = 1.5e-4
_ECHO_PHASES_RAD = np.pi / 2 + 2 * np.pi / 3 * np.arange(3)


@dataclass(frozen=True)
class PulseDesign:
    resonance: Resonance
    belief: m.Belief
    length_ns: float
    knobs: Array
    """The two amplitudes and the ramp."""

    @property
    def gate(self) -> CZ:
        first, second, ramp_ns = self.knobs.tolist()
        return self.resonance.gate(first, second, self.length_ns, ramp_ns)

    @property
    def faded(self) -> float:
        """About what share of the pulsed qubit's coherence it takes."""
        return abs(float(self.belief.value.fading_ghz)) * 2 * self.length_ns

    @property
    def doubts(self) -> Array:
        """One sigma of each of its flaws."""
        # By small steps, since the unknowns that make up for each other do so along a curve.
        mean = self.belief.mean
        nudged = mean + _NUDGE * (self.belief.draws(200) - mean)
        flaws = m.flaws(_swing(self.resonance, nudged, self.length_ns, self.knobs))
        return np.asarray(flaws.std(axis=0) / _NUDGE)

    def is_near(self, length_ns: Array | float, knobs: Array) -> Array:
        """Whether that is this pulse, but for a correction."""
        moves = np.abs(knobs - self.knobs) / _scales(self.resonance, self.belief)
        return np.asarray((length_ns == self.length_ns) & (moves < [0.3, 0.3, 1.2]).all(axis=-1))

    def flaws_by(self, belief: m.Belief) -> Array:
        return m.flaws(_swing(self.resonance, belief.mean, self.length_ns, self.knobs))

    def corrected(self, belief: m.Belief) -> Self | None:
        """The nearest pulse of its length that this belief makes a CZ, if there is one."""
        lengths_ns = np.array([self.length_ns])
        knobs, is_solved = _solved(self.resonance, belief, lengths_ns, self.knobs[None])
        return replace(self, belief=belief, knobs=knobs[0]) if is_solved[0] else None

    def turned_back(self, off_rad: float) -> Self | None:
        """Corrected for a conditional phase that is off by this, whatever the model says."""
        u = self.belief.value
        told = u._replace(gate_zz_ghz=u.gate_zz_ghz - off_rad / (4 * np.pi * self.length_ns))
        return self.corrected(self.belief._replace(mean=np.array(told)))

    def leak_probes(self, count: int) -> list[Probe]:
        """Four that leak half in a train, by either sign of each quadrature. The gate's own leak
        adds to one of a pair what it takes from the other."""
        steps = self._leaking_steps(np.pi / 4 / count)
        return [self._probe(sign * step, count) for step in steps for sign in (1, -1)]

    def spacer_probes(self, count: int, is_known: bool) -> list[Probe]:
        """On both slopes of the peak at which a train's leaks add up, or all around it."""
        probe = self._probe(self._leaking_steps(1.3 / count)[0], count)
        slopes = probe.turns + np.array([-0.4, 0.4]) / count
        turns = np.clip(slopes, 0, MOST_TURNS) if is_known else np.linspace(0, 1.25, 7)
        return [probe._replace(turns=each) for each in turns.tolist()]

    def echo_probes(self, count: int) -> list[Probe]:
        first, second, ramp_ns = self.knobs.tolist()
        return echoes(Probe(first, second, self.length_ns, ramp_ns, count))

    def _leaking_steps(self, leak: float) -> Array:
        """Of the knobs: one that unbalances the lobes, and one of the ramp."""
        steps = _scales(self.resonance, self.belief) * np.sign(self.knobs) * [[1, -1, 0], [0, 0, 1]]
        nudged = self.knobs + _NUDGE * np.vstack((np.zeros(3), steps))
        flaws = m.flaws(_swing(self.resonance, self.belief.mean, self.length_ns, nudged))
        slopes = np.linalg.norm(flaws[1:, :2] - flaws[0, :2], axis=1) / _NUDGE
        return np.asarray(steps * np.minimum(leak / slopes, 1.2)[:, None])

    def _probe(self, step: Array, count: int) -> Probe:
        """With the spacer that makes its leaks add up."""
        u, knobs = self.belief.value, np.vstack((self.knobs, self.knobs + step))
        knobs[:, 2] = np.clip(knobs[:, 2], 0.5, self.length_ns / 2)
        gates = _swing(self.resonance, self.belief.mean, self.length_ns, knobs)
        angles_rad = u.gap_rad - np.angle(gates[:, 1, 1] / gates[:, 0, 0])
        own, turns = np.sign(u.idle_ghz) * angles_rad / math.tau
        # All probes of a gate share one of the peaks, which are a turn apart.
        turns = (own - 0.2) % 1 + 0.2 + math.remainder(turns - own, 1)
        first, second = map(self.resonance.within_reach, knobs[1, :2])
        turns = float(np.clip(turns / u.spacer_scale, 0, MOST_TURNS)) if count > 1 else 0.0
        return Probe(first, second, self.length_ns, float(knobs[1, 2]), count, turns)


def echoes(probe: Probe) -> list[Probe]:
    """With its gates and without, which shows what the spacers and the echo's own pulses add."""
    kinds = probe, probe._replace(length_ns=0.0)
    return [kind._replace(phase_rad=rad) for kind in kinds for rad in _ECHO_PHASES_RAD.tolist()]


def designs(
    resonance: Resonance, belief: m.Belief, least_ns: float, probed: PulseDesign | None = None
) -> list[PulseDesign]:
    """Those whose lobes are at least that long, from the best down."""
    lengths_ns, starts = _starts(resonance, belief, least_ns)
    knobs, is_solved = _solved(resonance, belief, lengths_ns, starts)
    scales = _scales(resonance, belief)
    places = np.column_stack((lengths_ns, np.round(5 * knobs / scales)))[is_solved]
    distinct = np.flatnonzero(is_solved)[np.unique(places, axis=0, return_index=True)[1]]
    if not len(distinct):
        return []
    lengths_ns, knobs = lengths_ns[distinct], knobs[distinct]
    limit = coherence_limit(resonance.pair, 1.0)
    decay = 2 * lengths_ns * (limit.value if limit else _USUAL_ERROR_PER_NS)
    costs = _DECAY_SHARE * decay + bystander_error(resonance, belief, _lobes(lengths_ns, knobs))
    if probed:
        costs -= _WORTH_CHANGING * probed.is_near(lengths_ns, knobs)
    levers = _levers(resonance, belief, lengths_ns, knobs)
    order = np.argsort(costs + np.maximum(_LEAST_LEVER - levers, 0.0) / 100)
    return [PulseDesign(resonance, belief, float(lengths_ns[at]), knobs[at]) for at in order]


def _starts(resonance: Resonance, belief: m.Belief, least_ns: float) -> tuple[Array, Array]:
    u, scales = belief.value, _scales(resonance, belief)
    swing_ns, sample_ns = 0.5 / abs(float(u.rate_ghz)), _sample_ns(resonance)
    step_ns = max(sample_ns, 2.0, swing_ns / 12)
    least_ns = max(least_ns, swing_ns + RAMPS_LOST * max(sample_ns, 2.0))
    lengths_ns = {resonance.length_ns(least_ns + n * step_ns) for n in range(_LENGTHS)}
    resonant = np.array([u.first, u.second if u.first * u.second < 0 else u.first])
    starts = []
    for length_ns, more, side in product(sorted(lengths_ns), (0.03, 0.1, 0.17, 0.25), (1, -1)):
        ramp_ns = min(
            (length_ns - (1 + more) * swing_ns) / RAMPS_LOST, length_ns / 2 - 0.5, _LONGEST_START_NS
        )
        amplitudes = resonant + side * _USUAL_LEVER * scales[:2] * np.sign(resonant)
        starts.append([length_ns, *amplitudes, max(ramp_ns, sample_ns)])
    return np.array(starts)[:, 0], np.array(starts)[:, 1:]


def _solved(
    resonance: Resonance, belief: m.Belief, lengths_ns: Array, starts: Array
) -> tuple[Array, NDArray[np.bool_]]:
    """Also whether each is a CZ that can be played and probed."""

    def residuals(knobs: Array) -> Array:
        gates = _swing(resonance, belief.mean, lengths_ns, knobs)
        return np.asarray(m.flaws(gates) * np.sqrt(m.FLAW_WEIGHTS))

    u, scales = belief.value, _scales(resonance, belief)
    knobs = damped_least_squares(residuals, starts, scales, steps=14)
    resonant = np.array([u.first, u.second if u.first * u.second < 0 else u.first])
    amplitudes, ramps_ns = knobs[:, :2], knobs[:, 2]
    conditions = (
        (residuals(knobs) ** 2).sum(axis=1) < _SOLVED_ERROR,
        (np.abs(amplitudes - resonant) < _MOST_DETUNING_RATES * scales[:2]).all(axis=1),
        (np.abs(amplitudes) < [resonance.reach(each) for each in resonant]).all(axis=1),
        ramps_ns > max(_SHORTEST_RAMP_SAMPLES * _sample_ns(resonance), _SHORTEST_RAMP_NS),
        ramps_ns < np.minimum(lengths_ns / 2 - 0.1, _LONGEST_RAMP_NS),
    )
    return knobs, np.all(conditions, axis=0)


def _levers(resonance: Resonance, belief: m.Belief, lengths_ns: Array, knobs: Array) -> Array:
    nudged = knobs + _NUDGE * _scales(resonance, belief) * [0, 0, 1]
    leaks = m.flaws(_swing(resonance, belief.mean, lengths_ns, nudged))[:, :2]
    own = m.flaws(_swing(resonance, belief.mean, lengths_ns, knobs))[:, :2]
    return np.asarray(np.linalg.norm(leaks - own, axis=1) / _NUDGE)


def _scales(resonance: Resonance, belief: m.Belief) -> Array:
    """The amplitudes that detune by the swing's rate, and the ramp that adds a radian to a lobe."""
    u = belief.value
    share = abs(u.rate_ghz / (2 * u.idle_ghz))
    ramp_ns = 1 / (math.tau * 1.25 * abs(u.idle_ghz))
    return np.array([share * abs(u.first), share * abs(u.second), min(ramp_ns, 1.5)])


def _lobes(length_ns: Array | float, knobs: Array) -> m.Lobes:
    first, second, ramp_ns = np.moveaxis(knobs, -1, 0)
    return m.Lobes(first, second, np.asarray(length_ns), ramp_ns)


def _swing(
    resonance: Resonance, unknowns: Array, length_ns: Array | float, knobs: Array
) -> Complex:
    return m.swing(m.Unknowns.of(unknowns), _lobes(length_ns, knobs), _sample_ns(resonance))


def _sample_ns(resonance: Resonance) -> float:
    return resonance.pair.context.capabilities.sample_period_ns
