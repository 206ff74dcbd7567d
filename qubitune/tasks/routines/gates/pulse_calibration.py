"""Calibrates a gate by repeating it, so that small errors add up to large angles.

One round holds a ladder for the amplitude, one for beta or a flat top's tilt, and a check of the
frequency. A second is needed only if the first began far from the answer, or was too noisy.

Sequence: trains of the pulse, and of the pulse and its opposite, then π/2 either way (`trains.py`).
Model: a fading `sin(error · length + phase)` for each kind of train (`ladder.py`).
Accepted if: the qubit is within 100 kHz, each ladder fits and has one clear rate, the round played
    near its own result, and the errors are under 0.09 % and, for beta, 3.2 %.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from qubitune.hardware.gate_forms import gate_shape, has_beta
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.model.values.dependence import EXACT_FREQUENCY
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.compression import Compression
from qubitune.tasks.routines.contrast import Contrast, measure_contrast
from qubitune.tasks.routines.gates.gate_length import (
    LONGEST_GATE_NS,
    first_length_ns,
    lengthened,
    longest_ns,
)
from qubitune.tasks.routines.gates.trains import AmplitudeTrains, BetaTrains, TiltTrains, half_of
from qubitune.tasks.routines.ladder import CLEAR_MARGIN, FrequencyGuard, Ladder
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

# One sigma, relative: a fifth of the 0.5 % and the 20 % that a gate can bear, or less.
_AMPLITUDE_ERROR = 0.0009
_BETA_ERROR = 0.032
_LEAST_BETA_ERROR_NS = 0.004
_DETUNING_ERROR_GHZ = 50e-6
# How far a round may lie from its own result, before the two settings disturb each other.
_MOST_AMPLITUDE_STEP = 0.02
_MOST_BETA_STEP_NS = {1: 0.12, 2: 0.04}
_LONGEST_TRAIN = 192
# A first guess just over the amplitude limit may be wrong, so the lab's length gets a try.
_BENEFIT = 1.05
# Beta turns a slower gate so little that the longest trains, and the frequency, need more points.
_SLOW_QUARTER_NS, _EXTRA_RUNGS = 24.0, 3
# So does one whose trains a short T2* cuts off, in quarter turns.
_SHORT_TRAIN, _SHORT_TRAIN_RUNGS = 150, 14
# Where a tilt takes more than this off the amplitude, leakage moves the best one further still.
_MOST_TILT_SHARE = 0.002


def gate_task(name: str, gate: str, quarter_turns: int) -> Task:
    """`gate` is the prefix of the parameters that the task finds."""
    found = ("amplitude", "beta", "length") if has_beta(gate) else ("amplitude", "length")
    hints = [p.PARAMETERS[name] for name in _beta_hints(gate) if has_beta(gate)]
    spec = TaskSpec(
        name=name,
        inputs=(
            EXACT_FREQUENCY,
            Input(parameter=p.CONTROL_AMPLITUDE),
            Input(parameter=p.PARAMETERS[f"{gate}_length"], required=False),
            *settings.envelope_inputs(gate),
            *settings.READOUT_INPUTS,
            *(Input(parameter=hint, required=False) for hint in hints),
            settings.T1_HINT,
            settings.T2_STAR_HINT,
        ),
        outputs=tuple(Output(parameter=p.PARAMETERS[f"{gate}_{what}"]) for what in found),
        run_parameters=(
            RunParameter(
                name=f"{gate}_duration",
                kind="float",
                description="Pulse length, ns. Unless given, the stored one or longer.",
                minimum=4.0,
                maximum=LONGEST_GATE_NS,
            ),
            RunParameter(
                name="repetitions",
                kind="int",
                description="The longest train, in quarter turns. Unless given, up to 192.",
                minimum=16,
                maximum=1024,
            ),
            *settings.SHOT_PARAMETERS,
            settings.RESTLESS,
        ),
        typical_chip_seconds=0.3,
        max_chip_seconds=MAX_CHIP_SECONDS,
    )
    task = Task(spec, lambda context: _calibrate(context, gate, quarter_turns))
    return naming_rounds(task, "the trains, repeated with a better pulse or for a clearer signal")


def _beta_hints(gate: str) -> tuple[str, ...]:
    """Best first. Both gates have nearly the same beta, and the π/2 gate's is found first."""
    return tuple(dict.fromkeys(("drag_hpi_beta", f"{gate}_beta", "anharmonicity")))


def _longest_train(
    context: Context, budget: ShotBudget, gate: str, quarter_turns: int, is_slow: bool
) -> int:
    if asked := settings.number(context, "repetitions"):
        return int(asked)
    # A point must fit one upload. Beta trains play each pulse twice, and all add two at the ends.
    room = (context.capabilities.upload_pulses or math.inf) - 2
    fitting = quarter_turns * math.floor(min(room / (1 + has_beta(gate)), _LONGEST_TRAIN))
    if is_slow:  # Its shots cost more than its pulses.
        return min(_LONGEST_TRAIN, fitting)
    # A round's points, and its pulses in units of the longest train.
    points, trains = (96, 26) if has_beta(gate) else (80, 10)
    pulses = trains * _LONGEST_TRAIN / quarter_turns
    return min(round(_LONGEST_TRAIN * budget.shorten(points, pulses, np.square)), fitting)


def _first_pulse(context: Context, gate: str, quarter_turns: int) -> GatePulse:
    shape = gate_shape(gate, context.inputs)
    pulse = GatePulse(context.inputs["qubit_frequency"], 1.0, first_length_ns(context, gate), shape)
    amplitude = context.inputs["control_amplitude"] * quarter_turns * SQUARE_HPI_NS / pulse.area_ns
    beta, known = 0.0, {**context.design, **context.inputs}
    hint = next((name for name in _beta_hints(gate) if known.get(name)), None)
    if has_beta(gate) and hint:
        beta = -1 / (4 * math.pi * known[hint]) if hint == "anharmonicity" else known[hint]
    return replace(pulse, amplitude=amplitude, beta=beta)


@dataclass(frozen=True)
class _Round:
    amplitude: Estimate
    beta: Estimate | None
    ladders: tuple[Ladder, ...]
    precession: Ladder
    tilt_share: float = 0.0
    """What a tilted axis has taken off the amplitude."""

    def finding(self, status: str, reason: str) -> Finding:
        traces = tuple(t for ladder in (*self.ladders, self.precession) for t in ladder.traces)
        return Finding(status, reason, r2=self.ladders[0].fit.r2, traces=traces)


def _calibrate(context: Context, gate: str, quarter_turns: int) -> Rounds:
    budget = ShotBudget(context, shots=22, sensitivity=Sensitivity.GATE)
    pulse, measure = _first_pulse(context, gate, quarter_turns), settings.readout(context)
    quarter_ns = pulse.duration_ns / quarter_turns
    is_slow = has_beta(gate) and quarter_ns > _SLOW_QUARTER_NS
    longest, misfits = [_longest_train(context, budget, gate, quarter_turns, is_slow)] * 2, 0
    guard = FrequencyGuard(context, 2 * longest[1] * quarter_ns if is_slow else None)
    ending, most = Finding("TOO_NOISY", "No round could be read."), _BENEFIT * context.max_amplitude
    line, extra_rungs = Compression(), _EXTRA_RUNGS * is_slow
    for _ in budget.rounds():
        if pulse.amplitude > most:
            if not (longer := lengthened(context, gate, pulse, min(most, context.max_amplitude))):
                return _too_short(context, gate, pulse)
            pulse, line = longer, Compression()
        pulse = replace(pulse, amplitude=min(pulse.amplitude, context.max_amplitude))
        turns = AmplitudeTrains(pulse, quarter_turns, longest[0])
        others: BetaTrains | TiltTrains = TiltTrains(pulse, quarter_turns)
        if has_beta(gate):
            others = BetaTrains(pulse, quarter_turns, longest[1], extra_rungs)
        sweeps = [guard.sweep(half_of(pulse, quarter_turns), measure), turns.sweep(measure)]
        data = yield from measure_contrast(budget, *sweeps, others.sweep(measure))
        if data.strength < SIGNAL_SIGMAS:
            if budget.retry_with_longer_rest():
                continue
            reason = "The pulses leave no mark on the readout."
            place = np.arange(len(data.y), dtype=float)
            flat = Trace("All trains", "train", place, data.y, y_label="contrast", sigma=data.sigma)
            return Finding("NO_SIGNAL", reason, reliability=FitReliability.NO_FIT, traces=(flat,))
        precession = guard.read(data.part(slice(guard.settings)))
        if objection := guard.objection(precession):
            if budget.rest_again():  # Photons that outlast the gap would shift the qubit too.
                continue
            return objection
        seen = _read(data.part(slice(guard.settings, None)), turns, others, precession)
        seen = replace(
            seen, amplitude=line.correct(pulse.amplitude, seen.amplitude, pulse.fullness)
        )
        error = seen.amplitude.error / seen.amplitude.value
        reason = f"The amplitude, {seen.amplitude.value:.4g}, is known only to {error:.2%}."
        reason += budget.advice(_excess(seen, budget.precision) ** 2)
        ending = seen.finding("TOO_NOISY", reason)
        rested = not budget.allow_for(data.residue)
        is_far = abs(seen.amplitude.value / pulse.amplitude - 1) > _MOST_AMPLITUDE_STEP
        # The other trains can be read only once the amplitude is nearly right.
        if min(ladder.margin for ladder in seen.ladders[: 1 if is_far else 2]) < CLEAR_MARGIN:
            if rested and not budget.add_shots(3):
                break
            continue

        played, pulse = pulse, replace(pulse, amplitude=seen.amplitude.value)
        if seen.beta and seen.ladders[1].margin >= CLEAR_MARGIN:
            pulse = replace(pulse, beta=seen.beta.value)
        # The tilt goes as the amplitude, and its share as the square of that.
        untilted = pulse.amplitude * math.sqrt(_MOST_TILT_SHARE / max(seen.tilt_share, 1e-9))
        most = min(context.max_amplitude, math.inf if is_far else untilted)
        if pulse.amplitude > most:
            ending = _too_short(context, gate, pulse)
            continue
        if is_far or abs(pulse.beta - played.beta) > _MOST_BETA_STEP_NS[quarter_turns]:
            ending = seen.finding("IRREGULAR_ROTATION", "Each round moves the best pulse again.")
            continue
        if (worst := max(misfit(ladder.fit) for ladder in seen.ladders)) > MISFIT_SIGMAS:
            reason = f"Repeated pulses miss a steady rotation by {worst:.0f} sigma."
            ending = seen.finding("IRREGULAR_ROTATION", reason)
            if rested and not budget.rest_again() and (misfits := misfits + 1) == 2:
                break
            continue
        if _excess(seen, budget.precision) <= 1:
            return _success(context, gate, pulse, seen)
        excess = _excess(seen, budget.precision, line.noise_share)
        # Trains that outlast the qubit's coherence say little, so the next ones are shorter.
        for index, (ladder, quarters) in enumerate(
            zip(seen.ladders, (1, quarter_turns), strict=False)
        ):
            if not settings.number(context, "repetitions"):
                longest[index] = min(longest[index], max(round(ladder.reach * quarters), 32))
        gain = guard.fit_within(precession.reach)
        if seen.beta and longest[1] < _SHORT_TRAIN and extra_rungs < _SHORT_TRAIN_RUNGS:
            gain, extra_rungs = (
                max(gain, (_SHORT_TRAIN_RUNGS + 2) / (extra_rungs + 2)),
                _SHORT_TRAIN_RUNGS,
            )
        if not budget.add_shots(max(excess**2 / gain, 1.0)):
            break
    return ending


def _read(
    data: Contrast, turns: AmplitudeTrains, others: BetaTrains | TiltTrains, precession: Ladder
) -> _Round:
    amplitude, ladder = turns.read(data.part(slice(turns.settings)))
    rest = data.part(slice(turns.settings, None))
    if isinstance(others, TiltTrains):
        share, tilt_ladder = others.read(rest)
        best = Estimate(amplitude.value * (1 - share), amplitude.error)
        return _Round(best, None, (ladder, tilt_ladder), precession, share)
    beta, beta_ladder = others.read(rest, precession)
    return _Round(amplitude, beta, (ladder, beta_ladder), precession)


def _excess(seen: _Round, precision: float, noise_share: float = 1.0) -> float:
    """How many times too large the worst error is, with that share of the amplitude's."""
    ratios = [
        precision * noise_share * seen.amplitude.error / seen.amplitude.value / _AMPLITUDE_ERROR,
        seen.precession.error / (2 * np.pi) / _DETUNING_ERROR_GHZ,
        math.sqrt(CLEAR_MARGIN / 2 / max(seen.precession.margin, 3.0)),
    ]
    if seen.beta:
        allowed = max(_BETA_ERROR * abs(seen.beta.value), _LEAST_BETA_ERROR_NS)
        ratios.append(precision * seen.beta.error / allowed)
    return max(ratios)


def _success(context: Context, gate: str, pulse: GatePulse, seen: _Round) -> Finding:
    values = {f"{gate}_amplitude": seen.amplitude, f"{gate}_length": Estimate(pulse.duration_ns, 0)}
    reason = f"The {pulse.duration_ns:g} ns pulse needs an amplitude of {pulse.amplitude:.5g}"
    if seen.beta:
        values[f"{gate}_beta"] = seen.beta
        reason += f" and a beta of {pulse.beta:.3f} ns"
    if (usual_ns := first_length_ns(context, gate)) != pulse.duration_ns:
        reason += f". It was lengthened from {usual_ns:g} ns, which drove too hard"
    return replace(seen.finding(SUCCESS, reason + "."), values=values)


def _too_short(context: Context, gate: str, pulse: GatePulse) -> Finding:
    what, status = f"The {pulse.duration_ns:g} ns pulse", "AMPLITUDE_LIMIT"
    reason = (
        f"needs an amplitude of {pulse.amplitude:.3g}, and the limit is {context.max_amplitude:g}"
    )
    if pulse.amplitude <= context.max_amplitude:
        status, reason = "IRREGULAR_ROTATION", "is too fast for this qubit's anharmonicity"
    reason = f"{what} {reason}. It may be lengthened only to {longest_ns(context, gate):g} ns."
    return Finding(status, reason, reliability=FitReliability.NO_FIT)
