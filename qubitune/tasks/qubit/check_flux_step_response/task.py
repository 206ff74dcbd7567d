"""Finds the tail of a flux line's step response, for which its pulses are then predistorted.

Sequence: π/2, a square flux pulse of growing length, π/2 (a cryoscope). Short pulses also play in
    trains, which multiply their phase. Before that, a sweep of one short pulse's amplitude finds
    the one that detunes the qubit by 300 MHz (`detuning.py`).
Model: the line's step response is `1 + amplitude·exp(-t / time)`, and the phase is the integral of
    the detuning that follows from it (`response.py`).
Accepted if: with exactly that predistortion, the phase grows along a straight line. No other
    exponential makes it clearly straighter, and it strays by under about 0.1 rad a pulse.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from qubitune.hardware.flux import reach, stored_line
from qubitune.hardware.program import FluxLine, Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.qubit.check_flux_step_response.detuning import Detuning, measure_detuning
from qubitune.tasks.qubit.check_flux_step_response.figure import contrast_of, traces_of
from qubitune.tasks.qubit.check_flux_step_response.phases import Pulses, Ramsey
from qubitune.tasks.qubit.check_flux_step_response.response import (
    CryoscopeModel,
    CryoscopeRound,
    Tail,
    best_tail,
    fit_amplitude,
    fit_tail,
)
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

# A shorter pulse is mostly its edges. Each length is this many times the last, so that its phase
# follows from theirs.
_SHORTEST_NS, _LENGTH_RATIO = 6.0, 1.3
# Pulses up to a CZ's length also play in trains of so many.
_LONGEST_IN_TRAINS_NS, _TRAIN = 50.0, 6
_ERROR_RAD, _FIRST_SHOTS = 0.1, 40
# Times that error. With more, a tail of 1 % over 10 ns could pass for none.
_MOST_NOISE = 1.6
# Of the first amplitude. Each is 60 to 80 MHz from the last, and so clear of a defect there.
_OTHER_AMPLITUDES = 1.0, 0.87, 0.74
# At each. A tail of 20 % takes three, and one more confirms it.
_MOST_ROUNDS = 5
# The signal must last for this share of the trains, which takes about 120 ns. A fit needs so many.
_LEAST_READ, _FEWEST = 0.65, 8
# That of a detuning of 30 MHz.
_LEAST_STRENGTH = 0.1
# For the error of an amplitude of zero, which has no time.
_USUAL_TIME_NS = 30.0

_NO_SIGNAL = Finding(
    "NO_SIGNAL", "The π/2 pulses leave no mark on the readout.", reliability=FitReliability.NO_FIT
)

SPEC = TaskSpec(
    name="CheckFluxStepResponse",
    inputs=(
        settings.ANY_FREQUENCY,
        *(Input(parameter=each) for each in (p.FLUX_BIAS, p.DRAG_HPI_AMPLITUDE, p.DRAG_HPI_BETA)),
        *(Input(parameter=e, required=False) for e in (*p.GATE_FORMS["drag_hpi"], *p.FLUX_TAIL)),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    outputs=tuple(Output(parameter=each, optional=True) for each in p.FLUX_TAIL),
    run_parameters=(
        RunParameter(
            name="max_length",
            kind="float",
            description="The longest flux pulse, ns.",
            default=480.0,
            minimum=200.0,
            maximum=4000.0,
        ),
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=3.0,
    typical_rounds=4.1,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


def measure(context: Context) -> Rounds:
    ramsey, line = Ramsey(context, ShotBudget(context, _FIRST_SHOTS)), stored_line(context.inputs)
    low, high = (end - line.bias for end in context.flux_range or (line.bias, line.bias))
    largest = _allowed(context, line, high if high > -low else low)
    if not (detuning := (yield from measure_detuning(ramsey, line, largest))):
        return _NO_SIGNAL
    failures = []
    for share in _OTHER_AMPLITUDES:
        finding = yield from _flatten(ramsey, detuning, share * detuning.amplitude)
        if finding.status == SUCCESS:
            return finding
        failures.append(finding)
        if finding.status not in ("FADES", "NOT_EXPONENTIAL"):
            break
    return next((each for each in failures if each.status == "NOT_EXPONENTIAL"), failures[0])


def _allowed(context: Context, line: FluxLine, amplitude: float) -> float:
    """As much of it as the line's range holds, with the predistortion's overshoot at both edges."""
    most = 0.999 * reach(line, context.flux_range or (line.bias, line.bias), amplitude)
    return math.copysign(min(abs(amplitude), most), amplitude)


def _flatten(
    ramsey: Ramsey, detuning: Detuning, amplitude: float
) -> Generator[Program, Readings, Finding]:
    """Plays with the stored predistortion, and then with each better one."""
    context, line, rounds = ramsey.context, detuning.line, list[CryoscopeRound]()
    for _ in range(_MOST_ROUNDS):
        amplitude = _allowed(context, line, amplitude)
        model = _model(ramsey, detuning, amplitude)
        where = f"{abs(detuning.rad_per_ns(amplitude)) / (2e-3 * np.pi):.0f} MHz"
        if model.strength < _LEAST_STRENGTH:
            reason = (
                f"The usable flux pulses, up to {amplitude:.3g}, move the qubit by only {where}."
            )
            return Finding("WEAK_PULSE", reason, reliability=FitReliability.NO_FIT)
        error_rad = _ERROR_RAD * min(max(model.strength, 0.5), 1.0)
        if not (phases := (yield from ramsey.measure(model.pulses, line, error_rad))):
            return _NO_SIGNAL
        last = model.round_of(phases, Tail(line.tail_amplitude, line.tail_ns))
        if phases.noise > _MOST_NOISE * error_rad:
            reason = f"The phases are known to only {phases.noise:.2f} rad."
            advice = ramsey.budget.advice((phases.noise / error_rad) ** 2)
            return Finding("TOO_NOISY", reason + advice, traces=(contrast_of(model, phases),))
        if np.mean(phases.is_clear) < _LEAST_READ or np.isfinite(last.phases_rad).sum() < _FEWEST:
            reason = f"With the qubit {where} away, its phase is soon lost, as at a defect."
            traces = (contrast_of(model, phases),)
            return Finding("FADES", reason, reliability=FitReliability.NO_FIT, traces=traces)
        rounds.append(last)
        is_whole = np.isfinite(last.phases_rad[phases.is_clear]).all()
        if is_whole and last.is_flat:
            return _accepted(rounds, where)
        if not context.capabilities.predistorts:
            return _uncorrected(rounds)
        if is_whole and last.is_settled:
            break
        tail = best_tail(rounds)
        line = replace(line, tail_amplitude=tail.amplitude, tail_ns=tail.time_ns)
    reason = (
        f"No single exponential describes the line. With {_words(last.played)} taken out, the "
        f"phase of a pulse of {where} still strays by {last.bend_rad:.2f} rad from a straight line."
    )
    return Finding("NOT_EXPONENTIAL", reason, traces=traces_of(rounds))


def _model(ramsey: Ramsey, detuning: Detuning, amplitude: float) -> CryoscopeModel:
    shortest_ns = float(ramsey.lengths_ns(_SHORTEST_NS))
    longest_ns = settings.number(ramsey.context, "max_length") or 0.0
    count = round(math.log(longest_ns / shortest_ns, _LENGTH_RATIO)) + 1
    single_ns = np.unique(ramsey.lengths_ns(np.geomspace(shortest_ns, longest_ns, count)))
    trains_ns = single_ns[single_ns <= _LONGEST_IN_TRAINS_NS]
    lengths_ns = np.concatenate(([shortest_ns], single_ns, trains_ns))
    counts = np.repeat([0, 1, _TRAIN], [1, len(single_ns), len(trains_ns)])
    pulses = Pulses(np.full(len(counts), amplitude), lengths_ns, counts)
    grid_ns = ramsey.context.capabilities.sample_period_ns
    return CryoscopeModel(pulses, ramsey.gap_ns, grid_ns / math.ceil(grid_ns), detuning)


def _accepted(rounds: list[CryoscopeRound], where: str) -> Finding:
    """The values are those that were played, and not the last fit's."""
    tail = rounds[-1].played
    if tail.amplitude:
        fit = fit_tail(rounds)
        apart = np.subtract(fit.parameters, [tail.amplitude, math.log(tail.time_ns)])
        error, share = np.hypot(fit.errors, apart).tolist()
        errors = error, min(share, 1.0) * tail.time_ns
        kept = "The stored predistortion still holds. " * (len(rounds) == 1)
        start = f"{kept}With {_words(tail)} taken out, the"
    else:
        tail, errors = Tail(), (fit_amplitude(rounds, _USUAL_TIME_NS).errors[0], 0.0)
        start = "The line has no tail: the"
    reason = f"{start} phase of a pulse of {where} is straight to {rounds[-1].bend_rad:.2f} rad."
    names = (each.name for each in p.FLUX_TAIL)
    values = dict(zip(names, map(Estimate, tail, errors), strict=True))
    return Finding(SUCCESS, reason, values, traces=traces_of(rounds))


def _uncorrected(rounds: list[CryoscopeRound]) -> Finding:
    reason = (
        f"The line is not flat, and has about {_words(best_tail(rounds))}. The backend cannot "
        "predistort pulses, so nothing is stored."
    )
    return Finding(SUCCESS, reason, traces=traces_of(rounds))


def _words(tail: Tail) -> str:
    return (
        f"a tail of {tail.amplitude:.2%} over {tail.time_ns:.1f} ns"
        if tail.amplitude
        else "no tail"
    )


TASK = naming_rounds(Task(SPEC, measure), "two of amplitudes, and one for each predistortion")
