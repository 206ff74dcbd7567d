"""Counts how often single shots of each state are read right, from a qubit that has relaxed.

Sequence: single shots with and without a flip of four DRAG π/2 pulses (`cycles.py`), then a few
    early fringes.
Model: a threshold on Fisher's axis; the counts are corrected for what each shot leaves the next.
Accepted if: the noise was steady, the qubit is on its drive, the states differ, the fidelity is
    known to 0.2 points, and it has not fallen by more than `max_fidelity_drop`.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.cost import pass_seconds
from qubitune.hardware.program import Measure, Program, Readings, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.model.values.dependence import EXACT_READOUT
from qubitune.tasks.analysis import Verdict, fit_separable
from qubitune.tasks.qubit.readout_classification.cycles import Count, Cycle, ShotBatch, count
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import (
    SHOT_PARAMETERS,
    T1_HINT,
    T2_ECHO_HINT,
    envelope_inputs,
    lifetime_ns,
    number,
    readout,
    rest_factor,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.shots import NOISE_RISE, Signal, amplifier_noise, probe_relaxation
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Clouds, Context, Estimate, Evidence, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import histogram_trace

# One sigma. With 0.1 points for the model, it keeps the fidelity within a point at 4.5 sigma.
_TARGET_ERROR = 0.002
# A shot of the brief cycle tells about this many times more than one of the first round.
_BRIEF_YIELD = 1.2
_FIRST_SHOTS, _LEAST_SHOTS, _MOST_SHOTS = 1400, 300, 100_000
_MOST_SECONDS = 0.8 * MAX_CHIP_SECONDS
# The rests are laid out for one T1, and a round that shows another by this factor is repeated.
_MOST_T1_SURPRISE = 1.35
# Below this no rest is short enough to show a residue, and to wait it out costs little.
_SHORT_T1_NS = 14e3
_SHORTEST_T1_NS = 1e3

# Fringes this early show a detuning of 0.5 to 15 MHz, and a smaller one spoils no pi pulse.
_FRINGE_DELAYS_NS = np.array([0.0, 30.0, 100.0])
_FRINGE_SHOTS, _FRINGE_REST_LIFETIMES = 200, 2.5
_LEAST_REST_NS = 20e3
# Of the full swing. Half a MHz of detuning gives this much.
_LARGEST_FRINGE = 0.27


def measure(context: Context) -> Rounds:
    return _Classification(context).measure()


class _Classification:
    def __init__(self, context: Context) -> None:
        self.context, self.reading = context, readout(context)
        self.half = GatePulse.stored(context, "drag_hpi")
        self.flip = self.half.flip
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
            if self.seconds > 0.9 * _MOST_SECONDS or _has_fallen(self.context, found, sigmas=3):
                break
            cycle = self.batches[0].cycle
            if not self.is_relaxed:
                cycle = Cycle.brief(found.t1_ns, found.heating)
                more /= _BRIEF_YIELD if len(self.batches) == 1 else 1.0
            found = yield from self.play(cycle, max(math.ceil(more), _LEAST_SHOTS), found.t1_ns)

        rest_ns = _FRINGE_REST_LIFETIMES * rest_factor(self.context) * found.t1_ns
        sweeps = (_fringes(self.context, self.half, self.reading),)
        rest_ns = round(max(rest_ns, _LEAST_REST_NS), -2)
        (fringes,) = yield Program(sweeps, _FRINGE_SHOTS, rest_ns, single_shot=True)
        noises = [amplifier_noise(each) for each in (*(b.shots for b in self.batches), fringes)]
        return _judge(
            self.context, found, fringes, noises, is_precise=not self.missing_shots(found)
        )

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
        cycle = Cycle.relaxed(t1_ns) if self.is_relaxed else Cycle.stirring(t1_ns)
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
        # The middle two pulses hold the qubit on the equator.
        t2_ns = max(lifetime_ns(self.context, "t2_echo") or lived_ns, lived_ns / 4)
        unflipped = self.half.duration_ns * (1 / lived_ns + 1 / t2_ns)
        return count(self.batches, t1_ns, self.reading.duration_ns, self.is_relaxed, unflipped)

    def missing_shots(self, found: Count) -> float:
        """For each state. A readout that has failed is not worth any."""
        if not _is_readable(found):
            return 0.0
        times = (
            found.values["average_readout_fidelity"].error * self.precision / _TARGET_ERROR
        ) ** 2
        return found.states.shape[1] * (1.05 * times - 1) if times > 1 else 0.0


def _is_readable(found: Count) -> bool:
    return found.analysis.accepted or found.analysis.status is Verdict.POOR_SEPARATION


def _has_fallen(context: Context, found: Count, sigmas: float = 0.0) -> bool:
    stored = context.inputs.get("average_readout_fidelity")
    allowed = number(context, "max_fidelity_drop")
    if stored is None or allowed is None or not found.values:
        return False
    fidelity, error = found.values["average_readout_fidelity"]
    return stored - fidelity > allowed + sigmas * error


def _is_near(t1_ns: float, expected_ns: float) -> bool:
    return abs(math.log(t1_ns / expected_ns)) < math.log(_MOST_T1_SURPRISE)


def _fringes(context: Context, half: GatePulse, reading: Measure) -> Sweep:
    """Pairs of points that read alike only if the drive is on the qubit's frequency."""
    phases_rad = np.tile([np.pi / 2, -np.pi / 2], len(_FRINGE_DELAYS_NS))
    wait = Wait(context.on_grid(np.repeat(_FRINGE_DELAYS_NS, 2)))
    return Sweep((half.play(), wait, half.play(phases_rad)), reading)


def _judge(
    context: Context, found: Count, fringes: Signal, noises: list[float], is_precise: bool
) -> Finding:
    states, analysis = found.states, found.analysis
    swing = complex(states[1].mean() - states[0].mean()) or 1e-300
    along = ((states - states[0].mean()) / swing).real
    histograms, r2 = _histograms(along)
    traces: tuple[Evidence, ...] = (_clouds(found), *histograms)
    finding = Finding(SUCCESS, "", r2=r2, traces=traces)
    if (rise := max(noises) / min(noises)) > NOISE_RISE:
        reason = f"The readout noise changed by a factor of {rise:.1f} during the measurement."
        jobs = Trace(
            "Readout noise",
            "job",
            np.arange(1, len(noises) + 1, dtype=float),
            np.array(noises),
            y_label="noise of a shot",
        )
        return replace(finding, status="NOISE_BURST", reason=reason, traces=(*traces, jobs))
    pairs = (fringes / swing).real
    tilts = np.diff(pairs.mean(axis=1).reshape(-1, 2)).ravel()
    sigma = float(pairs.std()) * math.sqrt(2 / _FRINGE_SHOTS)
    if np.abs(tilts).max() > max(_LARGEST_FRINGE, 4 * sigma):
        reason = "The qubit is off its drive frequency, so the pi pulse does not fully excite it."
        check = Trace(
            "Frequency check",
            "delay (ns)",
            _FRINGE_DELAYS_NS,
            tilts,
            0 * tilts,
            y_label="contrast",
            sigma=sigma,
        )
        return replace(finding, status="FREQUENCY_MISMATCH", reason=reason, traces=(*traces, check))
    if _has_fallen(context, found):
        now, before = (
            found.values["average_readout_fidelity"],
            context.inputs["average_readout_fidelity"],
        )
        reason = f"{now.value:.1%} of single shots are read right, down from {before:.1%}."
        return replace(finding, status="FIDELITY_FELL", reason=reason)
    if not _is_readable(found):
        reason = f"Single shots barely tell the two states apart. {analysis.reason}"
        return replace(
            finding, status="OVERLAPPING_BLOBS", reason=reason, reliability=analysis.reliability
        )
    fidelity, error = found.values["average_readout_fidelity"]
    if not is_precise:
        reason = f"{states.shape[1]} shots give the fidelity, {fidelity:.1%}, only to {error:.2%}."
        return replace(
            finding, status="TOO_FEW_SHOTS", reason=reason, reliability=FitReliability.UNRELIABLE
        )
    reason = f"{fidelity:.1%} of single shots are read right."
    return replace(finding, reason=reason, values=found.values | _classifier(found))


def _classifier(found: Count) -> dict[str, Estimate]:
    """The rule that gave the fidelity, and each cloud's centre. Medians pass over the shots that
    decayed."""
    error = 1.25 * amplifier_noise(found.states) / math.sqrt(found.states.shape[1])
    values = {}
    for state, shots in zip(("ground", "excited"), found.states, strict=True):
        values[f"readout_{state}_i"] = Estimate(float(np.median(shots.real)), error)
        values[f"readout_{state}_q"] = Estimate(float(np.median(shots.imag)), error)
    apart = abs(found.states[1].mean() - found.states[0].mean())
    # Their last digits differ between processes, and a replay must give the same values.
    rule = (found.analysis.quantities[name].value for name in ("angle", "threshold"))
    angle, threshold = (float(f"{value:.8g}") for value in rule)
    return values | {
        "readout_angle": Estimate(angle, math.sqrt(2) * error / apart),
        "readout_threshold": Estimate(threshold, error),
    }


def _clouds(found: Count) -> Clouds:
    shots = {f"Prepared in {state}": each for state, each in enumerate(found.states)}
    if not {"angle", "threshold"} <= (rule := found.analysis.quantities).keys():
        return Clouds("Single shots", shots)
    return Clouds("Single shots", shots, rule["angle"].value, rule["threshold"].value)


def _histograms(along: NDArray[np.float64]) -> tuple[tuple[Trace, ...], float]:
    """Each state as two Gaussian clouds of one width, and the r2 of the poorer fit."""
    centres = np.median(along, axis=1)
    width = 1.4826 * float(np.median(np.abs(along[0] - centres[0]))) + 1e-9
    edges = np.linspace(centres.min() - 4 * width, centres.max() + 4 * width, 61)
    x = (edges[1:] + edges[:-1]) / 2
    clouds = list(np.exp(-(((x - centres[:, None]) / width) ** 2) / 2))
    counts = [np.histogram(shots, edges)[0].astype(float) for shots in along]
    fits = [fit_separable(lambda: clouds, y) for y in counts]
    traces = tuple(
        histogram_trace(f"Prepared in {state}", x, counts[state], fit.curve)
        for state, fit in enumerate(fits)
    )
    return traces, min(fit.r2 for fit in fits)


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="ReadoutClassification",
            inputs=(
                Input(parameter=p.QUBIT_FREQUENCY, tolerance=700e-6),
                Input(parameter=p.DRAG_HPI_AMPLITUDE, relative_tolerance=0.015),
                Input(parameter=p.DRAG_HPI_LENGTH, tolerance=0.0),
                Input(parameter=p.DRAG_HPI_BETA),
                *envelope_inputs("drag_hpi"),
                *EXACT_READOUT,
                T1_HINT,
                T2_ECHO_HINT,
                Input(parameter=p.AVERAGE_READOUT_FIDELITY, required=False),
            ),
            outputs=(
                Output(parameter=p.AVERAGE_READOUT_FIDELITY),
                Output(parameter=p.READOUT_FIDELITY_0),
                Output(parameter=p.READOUT_FIDELITY_1),
                *(Output(parameter=each) for each in p.CLASSIFIER),
            ),
            run_parameters=(
                *(each for each in SHOT_PARAMETERS if each.name != "interval"),
                RunParameter(
                    name="max_fidelity_drop",
                    kind="float",
                    description="A fidelity this far under the stored one calls for new settings.",
                    minimum=0.01,
                    maximum=0.5,
                ),
            ),
            typical_chip_seconds=4.0,
            typical_rounds=3,
            max_chip_seconds=MAX_CHIP_SECONDS,
        ),
        measure,
    ),
    "the shots, and its own checks of T1 and the frequency",
)
