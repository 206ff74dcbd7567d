"""Calibrates a gate by repeating it, so that small errors add up to large angles.

One round holds a ladder for the amplitude, one for beta if the gate has it, and a check of the
frequency. A second is needed only if the first began far from the answer, or was too noisy.

Sequence: trains of the pulse, and of the pulse and its opposite, then π/2 either way (`trains.py`).
Model: a fading `sin(error · length + phase)` for each kind of train (`ladder.py`).
Accepted if: the qubit is within 100 kHz, each ladder fits and has one clear rate, the round played
    near its own result, and the errors are under 0.09 % and, for beta, 3.2 %.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from qubitune.hardware.gate_forms import gate_length_ns, gate_shape, has_beta
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.contrast import Contrast, measure_contrast
from qubitune.tasks.routines.ladder import CLEAR_MARGIN, FrequencyGuard, Ladder
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.trains import AmplitudeTrains, BetaTrains, half_of
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

# One sigma, relative: a fifth of the 0.5 % and the 20 % that a gate can bear, or less.
_AMPLITUDE_ERROR = 0.0009
_BETA_ERROR = 0.032
_LEAST_BETA_ERROR_NS = 0.004
_DETUNING_ERROR_GHZ = 50e-6
# How far a round may lie from its own result, before the two settings disturb each other.
_MOST_AMPLITUDE_STEP = 0.02
_MOST_BETA_STEP_NS = {1: 0.12, 2: 0.04}
_LONGEST_TRAIN = 192
# Beta turns a slower gate so little that the longest trains, and the frequency, need more points.
_SLOW_QUARTER_NS, _EXTRA_RUNGS = 24.0, 3
# A gate that must be lengthened aims this far below the limit, so that drift leaves its length.
_HEADROOM = 0.9
_LONGEST_GATE_NS = 1000.0


def gate_task(name: str, gate: str, quarter_turns: int) -> Task:
    """`gate` is the prefix of the parameters that the task finds."""
    found = ("amplitude", "beta", "length") if has_beta(gate) else ("amplitude", "length")
    hints = [p.PARAMETERS[name] for name in _beta_hints(gate) if has_beta(gate)]
    spec = TaskSpec(
        name=name,
        inputs=(
            settings.EXACT_FREQUENCY,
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
                maximum=_LONGEST_GATE_NS,
            ),
            RunParameter(
                name="repetitions",
                kind="int",
                description="The longest train, in quarter turns. Unless given, up to 192.",
                minimum=16,
                maximum=1024,
            ),
            *settings.SHOT_PARAMETERS,
        ),
        typical_chip_seconds=0.6 if has_beta(gate) else 0.45,
        max_chip_seconds=MAX_CHIP_SECONDS,
    )
    return Task(spec, lambda context: _calibrate(context, gate, quarter_turns))


def _beta_hints(gate: str) -> tuple[str, ...]:
    """Best first. Both gates have nearly the same beta, and the π/2 gate's is found first."""
    return tuple(dict.fromkeys(("drag_hpi_beta", f"{gate}_beta", "anharmonicity")))


def _length_ns(context: Context, gate: str) -> float:
    asked_ns = settings.number(context, f"{gate}_duration")
    return float(context.on_grid(asked_ns or gate_length_ns(gate, context.inputs)))


def _longest_train(
    context: Context, budget: ShotBudget, gate: str, quarter_turns: int, is_slow: bool
) -> int:
    if asked := settings.number(context, "repetitions"):
        return int(asked)
    if is_slow:  # Its shots cost more than its pulses.
        return _LONGEST_TRAIN
    # A round's points, and its pulses in units of the longest train.
    points, trains = (96, 26) if has_beta(gate) else (64, 9)
    pulses = trains * _LONGEST_TRAIN / quarter_turns
    return round(_LONGEST_TRAIN * budget.shorten(points, pulses, np.square))


def _lengthened(context: Context, gate: str, pulse: GatePulse) -> GatePulse | None:
    """The shortest pulse of that shape with room below the limit, or else the longest that the
    grant allows, if that will do. A length that a person gave stays."""
    if settings.number(context, f"{gate}_duration"):
        return None
    longest_ns, turn, fitting = _longest_ns(context, gate), pulse.amplitude * pulse.area_ns, None
    for length_ns in context.on_grid(np.arange(pulse.duration_ns + 2, longest_ns + 1, 2)).tolist():
        if length_ns > longest_ns or (
            fitting and fitting.amplitude <= _HEADROOM * context.max_amplitude
        ):
            break
        longer = replace(pulse, duration_ns=length_ns)
        if turn / longer.area_ns <= context.max_amplitude:
            fitting = replace(longer, amplitude=turn / longer.area_ns)
    return fitting


def _longest_ns(context: Context, gate: str) -> float:
    granted = context.output_bounds.get(f"{gate}_length")
    return min((granted and granted.maximum) or math.inf, _LONGEST_GATE_NS)


def _first_pulse(context: Context, gate: str, quarter_turns: int) -> GatePulse:
    shape = gate_shape(gate, context.inputs)
    pulse = GatePulse(context.inputs["qubit_frequency"], 1.0, _length_ns(context, gate), shape)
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

    def finding(self, status: str, reason: str) -> Finding:
        traces = tuple(t for ladder in (*self.ladders, self.precession) for t in ladder.traces)
        return Finding(status, reason, r2=self.ladders[0].fit.r2, traces=traces)


def _calibrate(context: Context, gate: str, quarter_turns: int) -> Rounds:
    budget = ShotBudget(context, shots=22)
    pulse, measure = _first_pulse(context, gate, quarter_turns), settings.readout(context)
    quarter_ns = pulse.duration_ns / quarter_turns
    is_slow = has_beta(gate) and quarter_ns > _SLOW_QUARTER_NS
    longest, misfits = [_longest_train(context, budget, gate, quarter_turns, is_slow)] * 2, 0
    guard = FrequencyGuard(context, 2 * longest[1] * quarter_ns if is_slow else None)
    ending, is_over = Finding("TOO_NOISY", "No round could be read."), False
    for _ in budget.rounds():
        # A guess just over the limit may be wrong, so the lab's length gets a try.
        if is_over or pulse.amplitude > 1.05 * context.max_amplitude:
            if not (longer := _lengthened(context, gate, pulse)):
                return _over_the_limit(context, gate, pulse)
            pulse, is_over = longer, False
        pulse = replace(pulse, amplitude=min(pulse.amplitude, context.max_amplitude))
        turns, betas = AmplitudeTrains(pulse, quarter_turns, longest[0]), None
        if has_beta(gate):
            betas = BetaTrains(pulse, quarter_turns, longest[1], _EXTRA_RUNGS * is_slow)
        sweeps = [guard.sweep(half_of(pulse, quarter_turns), measure), turns.sweep(measure)]
        sweeps += [betas.sweep(measure)] if betas else []
        data = yield from measure_contrast(budget, *sweeps)
        if data.strength < SIGNAL_SIGMAS:
            if budget.retry_with_longer_rest():
                continue
            reason = "The pulses leave no mark on the readout."
            return Finding("NO_SIGNAL", reason, reliability=FitReliability.NO_FIT)
        precession = guard.read(data.part(slice(guard.settings)))
        if objection := guard.objection(precession):
            return objection
        seen = _read(data.part(slice(guard.settings, None)), turns, betas, precession)
        error = seen.amplitude.error / seen.amplitude.value
        ending = seen.finding("TOO_NOISY", f"The amplitude is known only to {error:.2%}.")
        rested = not budget.allow_for(data.residue)
        is_far = abs(seen.amplitude.value / pulse.amplitude - 1) > _MOST_AMPLITUDE_STEP
        # The beta trains can be read only once the amplitude is nearly right.
        if min(ladder.margin for ladder in seen.ladders[: 1 if is_far else 2]) < CLEAR_MARGIN:
            if rested and not budget.add_shots(3):
                break
            continue

        played, pulse = pulse, replace(pulse, amplitude=seen.amplitude.value)
        if seen.beta and seen.ladders[1].margin >= CLEAR_MARGIN:
            pulse = replace(pulse, beta=seen.beta.value)
        if is_over := pulse.amplitude > context.max_amplitude:
            ending = _over_the_limit(context, gate, pulse)
            continue
        if is_far or abs(pulse.beta - played.beta) > _MOST_BETA_STEP_NS[quarter_turns]:
            ending = seen.finding("IRREGULAR_ROTATION", "Each round moves the best pulse again.")
            continue
        if (worst := max(misfit(ladder.fit) for ladder in seen.ladders)) > MISFIT_SIGMAS:
            reason = f"Repeated pulses miss a steady rotation by {worst:.0f} sigma."
            ending = seen.finding("IRREGULAR_ROTATION", reason)
            if rested and (misfits := misfits + 1) == 2:
                break
            continue
        excess = _excess(seen, budget.precision)
        if excess <= 1:
            return _success(context, gate, pulse, seen)
        # Trains that outlast the qubit's coherence say little, so the next ones are shorter.
        for index, (ladder, quarters) in enumerate(
            zip(seen.ladders, (1, quarter_turns), strict=False)
        ):
            longest[index] = min(longest[index], max(round(1.2 * ladder.reach * quarters), 32))
        gain = guard.fit_within(precession.reach)
        budget.rest_no_longer_than_needed(precession.reach)
        if not budget.add_shots(max(excess**2 / gain, 1.0)):
            break
    return ending


def _read(
    data: Contrast, turns: AmplitudeTrains, betas: BetaTrains | None, precession: Ladder
) -> _Round:
    amplitude, ladder = turns.read(data.part(slice(turns.settings)))
    if betas is None:
        return _Round(amplitude, None, (ladder,), precession)
    beta, beta_ladder = betas.read(data.part(slice(turns.settings, None)), precession)
    return _Round(amplitude, beta, (ladder, beta_ladder), precession)


def _excess(seen: _Round, precision: float) -> float:
    """How many times too large the worst error is."""
    ratios = [
        precision * seen.amplitude.error / seen.amplitude.value / _AMPLITUDE_ERROR,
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
    if (usual_ns := _length_ns(context, gate)) != pulse.duration_ns:
        reason += f". It was lengthened from {usual_ns:g} ns, which is over the amplitude limit"
    return replace(seen.finding(SUCCESS, reason + "."), values=values)


def _over_the_limit(context: Context, gate: str, pulse: GatePulse) -> Finding:
    reason = (
        f"The {pulse.duration_ns:g} ns pulse needs an amplitude of {pulse.amplitude:.3g}, and the "
        f"limit is {context.max_amplitude:g}."
    )
    if not settings.number(context, f"{gate}_duration"):
        reason += f" It may be lengthened only to {_longest_ns(context, gate):g} ns."
    return Finding("AMPLITUDE_LIMIT", reason, reliability=FitReliability.NO_FIT)
