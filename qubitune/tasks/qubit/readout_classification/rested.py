"""Classifies shots of prepared states, each after a rest. Any backend and any qubit allow this."""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.cost import pass_seconds
from qubitune.hardware.program import Play, Program, Readings
from qubitune.model.statuses import FitReliability
from qubitune.tasks.analysis import FitStatus
from qubitune.tasks.qubit.readout_classification import verdicts
from qubitune.tasks.qubit.readout_classification.cycles import Count, Cycle, ShotBatch, count
from qubitune.tasks.qubit.readout_classification.verdicts import (
    FIDELITY,
    fringes,
    has_fallen,
    target_error,
)
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns, number, readout, rest_factor
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.shots import NOISE_RISE, Signal, amplifier_noise, probe_relaxation
from qubitune.tasks.task import Context, Finding, Rounds

# A shot of the brief cycle tells about this many times more than one of the first round.
_BRIEF_YIELD = 1.2
_FIRST_SHOTS, _LEAST_SHOTS, _MOST_SHOTS = 1400, 300, 100_000
_MOST_SECONDS = 0.8 * MAX_CHIP_SECONDS
# The rests are laid out for one T1, and a round that shows another by this factor is repeated.
_MOST_T1_SURPRISE = 1.35
# Below this no rest is short enough to show a residue, and to wait it out costs little.
_SHORT_T1_NS = 14e3
_SHORTEST_T1_NS = 1e3
# A stored T1 further above the probe's than this is outdated.
_MOST_PROBE_SHORTFALL = 2.0

# A failed flip counts as readout error here. Of 16 ns pulses, this one loses under 5 % up to 18 MHz
# off, where a warm neighbour at a collision puts the qubit; the usual one loses 16 %. It is longer,
# so it is for qubits whose known lifetimes leave little to correct.
_WIDE_FLIP_RAD = np.radians([0.0, 110.885, 68.568, 220.437, 68.568, 110.885, 0.0])
_WIDE_FLIP_EXPOSURE, _WIDE_FLIP_LEAST_PULSES = np.array([0.88, 2.65]), 350

_FRINGE_SHOTS, _FRINGE_REST_LIFETIMES = 200, 2.5
_LEAST_REST_NS = 20e3


def with_rests(context: Context) -> Rounds:
    return _Classification(context).measure()


class _Classification:
    def __init__(self, context: Context) -> None:
        self.context, self.reading = context, readout(context)
        self.half = GatePulse.stored(context, "drag_hpi")
        self.flip, self.exposure = _flip_for(context, self.half)
        self.is_relaxed = not context.capabilities.keeps_shot_order
        self.fixed_shots = int(number(context, "shots") or 0)
        self.precision = number(context, "precision") or 1.0
        self.batches, self.seconds = list[ShotBatch](), 0.0

    def measure(self) -> Rounds:
        found = yield from self.first_round()
        if isinstance(found, Finding):
            return found
        for _ in range(0 if self.fixed_shots else 3):
            noises = [amplifier_noise(batch.shots) for batch in self.batches]
            if not (more := self.missing_shots(found)) or max(noises) > NOISE_RISE * min(noises):
                break
            fidelity = found.values.get(FIDELITY)
            if self.seconds > 0.9 * _MOST_SECONDS or has_fallen(self.context, fidelity, sigmas=3):
                break
            cycle = self.batches[0].cycle
            if not self.is_relaxed:
                cycle = Cycle.brief(found.t1_ns, found.heating)
                more /= _BRIEF_YIELD if len(self.batches) == 1 else 1.0
            found = yield from self.play(cycle, max(math.ceil(more), _LEAST_SHOTS), found.t1_ns)

        rest_ns = _FRINGE_REST_LIFETIMES * rest_factor(self.context) * found.t1_ns
        sweeps = (fringes(self.context, self.half, self.reading),)
        rest_ns = round(max(rest_ns, _LEAST_REST_NS), -2)
        (pairs,) = yield Program(sweeps, _FRINGE_SHOTS, rest_ns, single_shot=True)
        noises = [amplifier_noise(each) for each in (*(b.shots for b in self.batches), pairs)]
        return _judge(self.context, found, pairs, noises, is_precise=not self.missing_shots(found))

    def first_round(self) -> Generator[Program, Readings, Count | Finding]:
        """Tries the stored T1 only where the round itself would show it to be wrong."""
        shots = self.fixed_shots or round(_FIRST_SHOTS * self.precision**2)
        t1_ns = lifetime_ns(self.context, "t1") or 0.0
        if not self.is_relaxed and t1_ns > _SHORT_T1_NS:
            found = yield from self.play(Cycle.stirring(t1_ns), shots, t1_ns)
            if _is_readable(found) and _is_near(found.t1_ns, t1_ns):
                return found
            self.batches.clear()
        probed = yield from probe_relaxation(self.context, self.flip, self.reading)
        if isinstance(probed, Finding):
            return probed
        t1_ns = probed[0]
        self.is_relaxed |= t1_ns < _SHORT_T1_NS
        # The probe saw one job's T1, and a qubit that scatters may live longer in the next.
        stored_ns = min(lifetime_ns(self.context, "t1") or 0.0, _MOST_PROBE_SHORTFALL * t1_ns)
        longest_ns = max(t1_ns, stored_ns) * (1 + self.context.inputs.get("t1_scatter", 0.0))
        cycle = Cycle.relaxed(longest_ns) if self.is_relaxed else Cycle.stirring(t1_ns)
        return (yield from self.play(cycle, shots, t1_ns))

    def play(self, cycle: Cycle, shots: int, t1_ns: float) -> Generator[Program, Readings, Count]:
        one = cycle.program(self.context, self.flip, self.reading, shots=1)
        affordable = int(
            (_MOST_SECONDS - self.seconds) / pass_seconds(one, self.context.capabilities)
        )
        program = replace(one, shots=max(min(shots, affordable, _MOST_SHOTS), 2))
        self.seconds += self.context.seconds_of(program)
        (iq,) = yield program
        latest = ShotBatch(cycle, iq)
        self.batches = [*(batch.in_phase_with(latest) for batch in self.batches), latest]
        # The probe cannot resolve the shortest lifetimes, and only for those does this matter.
        stored_ns = lifetime_ns(self.context, "t1") if t1_ns < _SHORT_T1_NS else None
        lived_ns = max(stored_ns or t1_ns, _SHORTEST_T1_NS)
        t2_ns = max(lifetime_ns(self.context, "t2_echo") or lived_ns, lived_ns / 4)
        unflipped = self.half.duration_ns * float(self.exposure @ [1 / lived_ns, 1 / t2_ns])
        return count(self.batches, t1_ns, self.reading.duration_ns, self.is_relaxed, unflipped)

    def missing_shots(self, found: Count) -> float:
        """For each state. A readout that has failed is not worth any."""
        if not _is_readable(found):
            return 0.0
        times = (found.values[FIDELITY].error / target_error(self.context)) ** 2
        return found.states.shape[1] * (1.05 * times - 1) if times > 1 else 0.0


def _flip_for(context: Context, half: GatePulse) -> tuple[tuple[Play, ...], NDArray[np.float64]]:
    """With the share that it leaves unflipped, for each T1 and each T2 that one pulse lasts."""
    shortest_ns = min(lifetime_ns(context, name) or 0.0 for name in ("t1", "t2_echo"))
    if shortest_ns < _WIDE_FLIP_LEAST_PULSES * half.duration_ns:
        return half.flip, np.ones(2)
    return tuple(map(half.play, _WIDE_FLIP_RAD)), _WIDE_FLIP_EXPOSURE


def _is_readable(found: Count) -> bool:
    return found.analysis.accepted or found.analysis.status is FitStatus.POOR_SEPARATION


def _is_near(t1_ns: float, expected_ns: float) -> bool:
    return abs(math.log(t1_ns / expected_ns)) < math.log(_MOST_T1_SURPRISE)


def _judge(
    context: Context, found: Count, pairs: Signal, noises: list[float], is_precise: bool
) -> Finding:
    states, analysis, known = found.states, found.analysis, found.analysis.quantities
    rule = (known["angle"].value, known["threshold"].value) if "threshold" in known else None
    finding = verdicts.shown(states, rule)
    along = (pairs / (complex(states[1].mean() - states[0].mean()) or 1e-300)).real
    error = float(along.std()) / math.sqrt(_FRINGE_SHOTS)
    if failure := (
        verdicts.noise_burst(finding, noises)
        or verdicts.frequency_mismatch(finding, along.mean(axis=1), error)
    ):
        return failure
    if has_fallen(context, found.values.get(FIDELITY)):
        return verdicts.fallen(finding, context, found.values[FIDELITY])
    if not (rule and _is_readable(found)):
        reason = f"Single shots barely tell the two states apart. {analysis.reason}"
        return replace(
            finding, status="OVERLAPPING_BLOBS", reason=reason, reliability=analysis.reliability
        )
    fidelity, error = found.values[FIDELITY]
    if not is_precise:
        reason = f"{states.shape[1]} shots give the fidelity, {fidelity:.1%}, only to {error:.2%}."
        return replace(
            finding, status="TOO_FEW_SHOTS", reason=reason, reliability=FitReliability.UNRELIABLE
        )
    # Medians pass over the shots that decayed.
    centres = np.median(states.real, axis=1) + 1j * np.median(states.imag, axis=1)
    error = 1.25 * amplifier_noise(states) / math.sqrt(states.shape[1])
    return verdicts.accepted(finding, found.values, rule, centres, error)
