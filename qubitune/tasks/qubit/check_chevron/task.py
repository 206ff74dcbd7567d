"""Finds a qubit that is far from its stored frequency.

Sequence: short square pulses across a wide range of frequency; then the sweep of CheckRabi on the
    line that showed.
Model: Rabi's formula (`routines/chevron.py`).
Accepted if: the line oscillates at the usual rate, its rate follows the amplitude, and its place is
    known to 0.5 MHz.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.chevron import (
    CLOSE_DURATIONS_NS,
    CLOSE_OFFSETS_MHZ,
    CLOSE_REACH_GHZ,
    Chevron,
    measure_chevron,
)
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.sweeps.scans import within
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

SPEC = TaskSpec(
    name="CheckChevron",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE, required=False),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    outputs=(
        Output(parameter=p.QUBIT_FREQUENCY, provisional=True),
        Output(parameter=p.CONTROL_AMPLITUDE, provisional=True),
    ),
    run_parameters=(
        settings.range_parameter(
            "detuning_range",
            "Where to search, in GHz from the stored frequency.",
            -0.3,
            0.3,
            default=(-0.075, 0.075),
        ),
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=1.0,
    typical_rounds=2,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Half the usual Rabi rate, so that a line spans several steps.
_STEP_MHZ = 6.0
# Uneven, so that no rate turns the qubit full circle at all of them.
_DURATIONS_NS = np.array([8.0, 18, 30, 44, 62, 86, 116])
# Gentle on any drive line. A second look is louder.
_FALLBACK_AMPLITUDE = 0.05
_LOUDER = 3.0
# Within this of the usual rate, a two-photon line misfits plainly.
_MOST_RATE_ERROR = 0.25
# Well inside what CheckRabi and CheckRamsey can start from.
_DETUNING_ERROR_MHZ = 0.5


def measure(context: Context) -> Rounds:
    low_ghz, high_ghz = np.add(
        context.run_parameters["detuning_range"], context.inputs["qubit_frequency"]
    )
    window = within((low_ghz, high_ghz), context.drive_band, CLOSE_REACH_GHZ)
    finding = yield from _search(context, *window)
    if window == (low_ghz, high_ghz):
        return finding
    cut = "The range was cut to what the drive line reaches, {:.3f} to {:.3f} GHz.".format(*window)
    return replace(finding, reason=f"{finding.reason} {cut}")


def _search(context: Context, low_ghz: float, high_ghz: float) -> Rounds:
    budget = ShotBudget(context, shots=10)
    known = {"control_amplitude": _FALLBACK_AMPLITUDE, **context.design, **context.inputs}
    amplitude = min(known["control_amplitude"], context.max_amplitude)
    half_mhz, centre_ghz = round((high_ghz - low_ghz) * 500, 6), (low_ghz + high_ghz) / 2
    offsets_mhz = np.linspace(-half_mhz, half_mhz, 2 * math.ceil(half_mhz / _STEP_MHZ) + 1)

    while True:
        wide = yield from measure_chevron(
            context, budget, centre_ghz, amplitude, offsets_mhz, _DURATIONS_NS
        )
        if wide.strength >= SIGNAL_SIGMAS:
            return (yield from _look_closely(context, budget, centre_ghz, wide))
        if not budget.retry_with_longer_rest():
            break
        # A weakly driven line is narrow enough to fall between two steps.
        amplitude = min(_LOUDER * amplitude, context.max_amplitude)
    return Finding(
        "NO_SIGNAL",
        f"Nothing responds to a drive from {centre_ghz - half_mhz / 1e3:.3f} to "
        f"{centre_ghz + half_mhz / 1e3:.3f} GHz, at amplitudes up to {amplitude:.3g}.",
        r2=wide.r2,
        reliability=FitReliability.NO_FIT,
        traces=(wide.pattern,),
    )


def _look_closely(context: Context, budget: ShotBudget, centre_ghz: float, wide: Chevron) -> Rounds:
    """Drives the line that was found at the usual rate, to see that it behaves as a qubit."""
    seen, status = wide, "SMEARED"
    reason = "The line does not settle into a chevron."
    for index in budget.rounds():
        centre_ghz += seen.detuning_mhz.value / 1e3
        amplitude = min(seen.control_amplitude.value, context.max_amplitude)
        close = yield from measure_chevron(
            context, budget, centre_ghz, amplitude, CLOSE_OFFSETS_MHZ, CLOSE_DURATIONS_NS
        )
        if close.strength < SIGNAL_SIGMAS:
            centre_ghz -= seen.detuning_mhz.value / 1e3
            reason = "A line shows in the wide sweep, but does not oscillate when driven."
            if budget.retry_with_longer_rest():
                continue
            break
        # At the usual rate, a two-photon line plainly misfits: its detuning counts twice.
        is_usual = abs(close.rate_mhz.value / p.TARGET_RABI_RATE_MHZ - 1) < _MOST_RATE_ERROR
        agrees = is_usual or amplitude == context.max_amplitude < close.control_amplitude.value
        agrees = agrees and close.scales_like(seen) and close.misfit < MISFIT_SIGMAS
        seen, (detuning_mhz, error_mhz) = close, close.detuning_mhz
        if agrees and abs(detuning_mhz) < CLOSE_OFFSETS_MHZ.max():
            excess = error_mhz * budget.precision / _DETUNING_ERROR_MHZ
            if excess <= 1:
                return _located(context, centre_ghz, wide, close)
            if not budget.add_shots(excess**2):
                break
        elif not budget.allow_for(close.residue) and index >= 2:
            break
    reason += f" It is near {centre_ghz:.3f} GHz."
    return Finding(status, reason, r2=seen.r2, traces=(wide.pattern, *close.traces))


def _located(context: Context, centre_ghz: float, wide: Chevron, close: Chevron) -> Finding:
    frequency_ghz = centre_ghz + close.detuning_mhz.value / 1e3
    needed = close.control_amplitude
    if needed.value > context.max_amplitude:
        reason = (
            f"The qubit is at {frequency_ghz:.4f} GHz, but {p.TARGET_RABI_RATE_MHZ} MHz needs an "
            f"amplitude of {needed.value:.3g}, and the limit is {context.max_amplitude:g}."
        )
        return Finding("AMPLITUDE_LIMIT", reason, r2=wide.r2, traces=(wide.pattern, *close.traces))
    moved_mhz = (frequency_ghz - context.inputs["qubit_frequency"]) * 1e3
    # The drive itself shifts the qubit, by a few tenths of a MHz.
    error_ghz = math.hypot(close.detuning_mhz.error, 0.3) / 1e3
    return Finding(
        SUCCESS,
        f"The qubit is {moved_mhz:+.1f} MHz from the expected frequency.",
        {"qubit_frequency": Estimate(frequency_ghz, error_ghz), "control_amplitude": needed},
        r2=close.r2,
        metrics={"detuning_mhz": moved_mhz, "signal_sigmas": wide.strength},
        traces=(wide.pattern, *close.traces),
    )


TASK = naming_rounds(
    Task(SPEC, measure), "the wide sweep, louder if it was blank, and close ones on any line"
)
