"""Finds the amplitude that drives the qubit at 12.5 MHz.

Sequence: a square pulse of swept length, at three frequencies 5 MHz apart.
Model: Rabi's formula, with one rate, detuning and decay for all three (`routines/chevron.py`).
Accepted if: one oscillation fits within the noise, near resonance, for two periods or more, at an
    amplitude within 15 % of the result, and the result is known to 0.35 %.
"""

import math
from dataclasses import replace

from qubitune.hardware.program import DEFAULT_REST_NS
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.model.values.dependence import NEARBY_FREQUENCY
from qubitune.tasks.analysis import FitStatus, analyze
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.chevron import (
    CLOSE_DURATIONS_NS,
    CLOSE_OFFSETS_MHZ,
    Chevron,
    measure_chevron,
)
from qubitune.tasks.routines.compression import Compression
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, odds
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

SPEC = TaskSpec(
    name="CheckRabi",
    inputs=(
        NEARBY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    outputs=(Output(parameter=p.CONTROL_AMPLITUDE), Output(parameter=p.RABI_FREQUENCY)),
    run_parameters=(
        *settings.time_sweep_parameters("pulse length", 20e3),
        settings.target_r2(0.9),
        *settings.SHOT_PARAMETERS,
        settings.RESTLESS,
    ),
    typical_chip_seconds=0.3,
    typical_rounds=1.1,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# One sigma. It keeps the amplitude within 2 % at over 5 sigma.
_RELATIVE_ERROR = 0.0035
# Just past the outer drives. Beyond them, rate and detuning are hard to tell apart.
_MOST_DETUNING_MHZ = 5.5
# A real drive line is not linear enough to extrapolate further.
_MOST_RESCALING = 0.15
# With fewer, a fast decay can pass for a slow rate.
_LEAST_PERIODS = 2.0
# Only qubits that rest alike are joined. Up to this T1, the fit allows for what outlives the rest
# of a qubit whose T1 is not known.
_LONGEST_SHARED_T1_NS = 125e3


def measure(context: Context) -> Rounds:
    target_r2 = settings.number(context, "target_r2") or 0.0
    budget = ShotBudget(
        context, shots=max(16, round(5 * odds(target_r2))), sensitivity=Sensitivity.GATE
    )
    if context.may_join and (t1_ns := settings.lifetime_ns(context, "t1")):
        doublings = max(math.ceil(math.log2(t1_ns / _LONGEST_SHARED_T1_NS)), 0)
        budget.rest_for(DEFAULT_REST_NS / 2 * 2**doublings)
    durations_ns = settings.times_ns(context, CLOSE_DURATIONS_NS)
    frequency_ghz = context.inputs["qubit_frequency"]
    amplitude = min(context.inputs["control_amplitude"], context.max_amplitude)
    earlier, misfits, tried_for_r2, line = None, 0, False, Compression()
    for _ in budget.rounds():
        seen = yield from measure_chevron(
            context, budget, frequency_ghz, amplitude, CLOSE_OFFSETS_MHZ, durations_ns
        )
        if seen.strength < SIGNAL_SIGMAS:
            if budget.retry_with_longer_rest():
                continue
            finding = _finding(seen, "NO_SIGNAL", "No oscillation stands out from the noise.")
            return replace(finding, reliability=FitReliability.NO_FIT)
        if objection := _off_resonance(seen, earlier):
            if budget.rest_again():  # Photons that outlast the gap would shift the qubit too.
                continue
            return objection
        if budget.allow_for(seen.residue):
            continue
        if seen.misfit > MISFIT_SIGMAS:
            if (misfits := misfits + 1) == 2:
                return _explain_misfit(seen)
            budget.retry_with_longer_rest()
            continue
        earlier, wanted = seen, line.correct(amplitude, seen.control_amplitude)
        if seen.control_amplitude.value - 3 * seen.control_amplitude.error > context.max_amplitude:
            return _too_weak(context, seen)
        if abs(wanted.value / amplitude - 1) > _MOST_RESCALING:
            amplitude = min(wanted.value, context.max_amplitude)
            continue
        if seen.decay_ns * seen.rate_mhz.value / 1e3 < _LEAST_PERIODS:
            if budget.rest_again():
                continue
            return _rapid_decay(seen)
        excess = wanted.error / wanted.value / (_RELATIVE_ERROR / budget.precision)
        if excess <= 1:
            if seen.r2 < target_r2 and not tried_for_r2:
                tried_for_r2 = True
                if budget.add_shots(odds(target_r2) / odds(seen.r2), margin=1.6):
                    continue
            return (
                _success(seen, wanted)
                if wanted.value <= context.max_amplitude
                else _too_weak(context, seen)
            )
        amplitude = min(wanted.value, context.max_amplitude)
        if not budget.add_shots((excess * line.noise_share) ** 2):
            break
    error = seen.rate_mhz.error / seen.rate_mhz.value
    reason = (
        f"The oscillation is too faint to fix its rate, {seen.rate_mhz.value:.3g} MHz, better than "
        f"{error:.1%}.{budget.advice((error * budget.precision / _RELATIVE_ERROR) ** 2)}"
    )
    return _finding(seen, "LOW_CONTRAST", reason)


def _off_resonance(seen: Chevron, earlier: Chevron | None) -> Finding | None:
    detuning, error = seen.detuning_mhz
    if abs(detuning) - 2 * error > _MOST_DETUNING_MHZ:
        reason = f"The qubit is about {detuning:+.0f} MHz from the drive."
        return _finding(seen, "FREQUENCY_MISMATCH", reason)
    if earlier and not seen.scales_like(earlier):
        reason = "The rate does not follow the amplitude, so this line is not the 0-1 transition."
        return _finding(seen, "FREQUENCY_MISMATCH", reason)
    return None


def _explain_misfit(seen: Chevron) -> Finding:
    central = seen.traces[len(seen.traces) // 2]
    found = analyze("rabi_time", central.x, central.y)
    if found.status is FitStatus.RAPID_DECAY:
        return _rapid_decay(seen)
    if found.status is FitStatus.SUCCESS:
        reason = "The oscillation does not change with the drive frequency as a qubit's would."
        return _finding(seen, "FREQUENCY_MISMATCH", reason)
    reason = f"The oscillation beats: one rate misses it by {seen.misfit:.0f} sigma, twice running."
    return _finding(seen, "BEATING_PATTERN", reason)


def _rapid_decay(seen: Chevron) -> Finding:
    return _finding(seen, "RAPID_DECAY", f"The oscillation dies within {seen.decay_ns:.0f} ns.")


def _too_weak(context: Context, seen: Chevron) -> Finding:
    reason = (
        f"The drive is too weak: {p.TARGET_RABI_RATE_MHZ} MHz needs an amplitude of "
        f"{seen.control_amplitude.value:.3g}, and the limit is {context.max_amplitude:g}."
    )
    return _finding(seen, "LOW_CONTRAST", reason)


def _success(seen: Chevron, amplitude: Estimate) -> Finding:
    reason = f"An amplitude of {seen.amplitude:.4g} drives at {seen.rate_mhz.value:.2f} MHz."
    values = {"control_amplitude": amplitude, "rabi_frequency": seen.rate_mhz}
    return replace(_finding(seen, SUCCESS, reason), values=values)


def _finding(seen: Chevron, status: str, reason: str) -> Finding:
    metrics = {"signal_sigmas": seen.strength, "misfit_sigmas": seen.misfit}
    if seen.strength >= SIGNAL_SIGMAS:
        metrics["detuning_mhz"] = seen.detuning_mhz.value
    return Finding(status, reason, r2=seen.r2, metrics=metrics, traces=seen.traces)


TASK = naming_rounds(
    Task(SPEC, measure), "the sweep, repeated at a better amplitude, or for a clearer signal"
)
