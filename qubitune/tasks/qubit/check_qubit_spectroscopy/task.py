"""Scans for lines, and takes one for the qubit only if it oscillates as the qubit must.

Height proves nothing: a two-photon or spurious line can be the strongest. Only the 0-1 line gives
Rabi oscillations whose rate is proportional to the amplitude.

Sequence: short square pulses across ever wider ranges; then a chevron on each line, at two
    amplitudes.
Model: Rabi's formula (`routines/chevron.py`).
Accepted if: both chevrons give the same rate for each unit of amplitude, and the last is on
    resonance.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Play, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.routines.chevron import CLOSE_REACH_GHZ, Chevron, measure_chevron
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, odds
from qubitune.tasks.routines.settings import (
    ANY_FREQUENCY,
    READOUT_INPUTS,
    SHOT_PARAMETERS,
    range_parameter,
    readout,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.shots import amplifier_noise
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.sweeps.scans import by_frequency, drive_scan, within
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

# How far to look either side (GHz), the drive in multiples of `control_amplitude`, and by what
# factor the shots grow. The later scans are for a noisy readout, and a weak or a strong drive.
_SCANS = ((0.24, 1.0, 1), (0.72, 1.0, 1), (0.24, 1.5, 4), (0.72, 3.5, 1), (0.72, 0.4, 1))
# Under half the width that the short pulses give a line.
_STEP_GHZ = 0.008
_MAX_POINTS = 1001
# Short pulses make every line wider than the step. Two lengths cannot both be a whole turn.
_DURATIONS_NS = (40.0, 28.0)
_IDLE_POINTS = 6
# Low, since each line is then tested by driving it.
_LINE_SIGMAS = 4.0
# Signals this close are side lobes of one line.
_LINE_REACH_GHZ = 0.025
_LINES_PER_SCAN = 3
_FAINT_SIGMAS, _CLEAR_R2, _AIMED_R2 = 5.5, 0.6, 0.72
# A two-photon rate is then 60 % off what a linear one would be.
_LEAST_AMPLITUDE_RATIO = 1.6
# Half the anharmonicities at which it can, and a broadened line's width either way.
_TWO_PHOTON_GHZ = 0.04, 0.16


def measure(context: Context) -> Rounds:
    budget = ShotBudget(context, shots=48)
    false_lines_ghz: list[float] = []
    for reach_ghz, strength, more_shots in _SCANS:
        if strength < 1:
            budget.retry_with_longer_rest()
        elif more_shots > 1:
            budget.start_over()
            budget.add_shots(more_shots, margin=1.0)
        amplitude = min(strength * context.inputs["control_amplitude"], context.max_amplitude)
        trace = yield from _scan(context, budget, reach_ghz, amplitude)
        for line_ghz in _lines_ghz(trace):
            if found := (yield from _test_line(context, budget, line_ghz, 0.6 * amplitude)):
                found = yield from _or_its_parent(context, budget, found, trace, 0.6 * amplitude)
                return _success(*found, trace, false_lines_ghz)
            if all(abs(line_ghz - known) > _LINE_REACH_GHZ for known in false_lines_ghz):
                false_lines_ghz.append(line_ghz)
    window = f"from {trace.x[0]:.2f} to {trace.x[-1]:.2f} GHz"
    if false_lines_ghz:
        reason = (
            f"There are lines at {_listed(false_lines_ghz)} GHz, but none {window} oscillates at "
            "a rate proportional to the drive."
        )
        return Finding("SPURIOUS_PEAKS", reason, reliability=FitReliability.NO_FIT, traces=(trace,))
    reason = f"No drive {window} changes the readout signal."
    return Finding("NO_F01", reason, reliability=FitReliability.NO_FIT, traces=(trace,))


def _scan(
    context: Context, budget: ShotBudget, reach_ghz: float, amplitude: float
) -> Generator[Program, Readings, Trace]:
    window = context.run_parameters.get("frequency_range")
    if not isinstance(window, tuple):
        expected_ghz = context.inputs["qubit_frequency"]
        window = (expected_ghz - reach_ghz, expected_ghz + reach_ghz)
        window = within(window, context.drive_band, CLOSE_REACH_GHZ)
    points = int(np.clip(round((window[1] - window[0]) / _STEP_GHZ) + 1, 11, _MAX_POINTS))
    frequency_ghz = np.linspace(*window, points)
    durations_ns, measure = context.on_grid(_DURATIONS_NS).tolist(), readout(context)
    idle = Sweep((Play(window[0], np.zeros(_IDLE_POINTS), durations_ns[0]),), measure)
    program = budget.program(idle, *drive_scan(frequency_ghz, amplitude, durations_ns, measure))
    readings = yield replace(program, single_shot=True)
    ground, driven = readings[0], by_frequency(readings[1:])
    noise = amplifier_noise(driven) / math.sqrt(program.shots)
    change = np.abs(driven.mean(axis=1) - ground[1:].mean()) / noise
    y_label = "change in the signal (sigmas)"
    trace = Trace(
        "Scan", "drive frequency (GHz)", frequency_ghz, change, y_label=y_label, sigma=1.0
    )
    return replace(trace, marks={"lines to test": _lines_ghz(trace)})


def _lines_ghz(trace: Trace) -> list[float]:
    """The strongest first."""
    left: NDArray[np.float64] = np.convolve(trace.y, [0.25, 0.5, 0.25], "same")
    lines_ghz: list[float] = []
    while left.max() > _LINE_SIGMAS and len(lines_ghz) < _LINES_PER_SCAN:
        lines_ghz.append(float(trace.x[left.argmax()]))
        left[np.abs(trace.x - lines_ghz[-1]) < _LINE_REACH_GHZ] = 0
    return lines_ghz


def _test_line(
    context: Context, budget: ShotBudget, frequency_ghz: float, amplitude: float
) -> Generator[Program, Readings, tuple[float, Chevron] | None]:
    """The line's frequency and its last chevron, once two at different amplitudes agree."""
    earlier = None
    for _ in range(3):
        chevron = yield from measure_chevron(context, budget, frequency_ghz, amplitude)
        if _is_faint(chevron) and budget.add_shots(odds(_AIMED_R2) / odds(chevron.r2)):
            budget.allow_for(chevron.residue)
            chevron = yield from measure_chevron(context, budget, frequency_ghz, amplitude)
        # A qubit that does not relax within the rest oscillates only faintly.
        if _is_faint(chevron) and budget.retry_with_longer_rest():
            chevron = yield from measure_chevron(context, budget, frequency_ghz, amplitude)
        if not _oscillates(chevron):
            return None
        frequency_ghz += chevron.detuning_mhz.value / 1e3
        settled = abs(chevron.detuning_mhz.value) < 3 and chevron.r2 > _CLEAR_R2
        if earlier and settled and chevron.scales_like(earlier):
            return frequency_ghz, chevron
        budget.allow_for(chevron.residue)
        earlier, wanted = chevron, min(chevron.control_amplitude.value, context.max_amplitude)
        too_alike = abs(math.log(wanted / amplitude)) < math.log(_LEAST_AMPLITUDE_RATIO)
        amplitude = amplitude / _LEAST_AMPLITUDE_RATIO if too_alike else wanted
    return None


def _or_its_parent(
    context: Context,
    budget: ShotBudget,
    found: tuple[float, Chevron],
    scan: Trace,
    amplitude: float,
) -> Generator[Program, Readings, tuple[float, Chevron]]:
    """Under a strong drive, a near two-photon line's rate grows by less than the square, and may
    pass. It still misfits, since its detuning counts twice, and the 0-1 line lies above it."""
    frequency_ghz, chevron = found
    for line_ghz in _lines_ghz(scan) if chevron.misfit > MISFIT_SIGMAS else ():
        if _TWO_PHOTON_GHZ[0] < line_ghz - frequency_ghz < _TWO_PHOTON_GHZ[1]:
            other = yield from _test_line(context, budget, line_ghz, amplitude)
            if other and other[1].misfit < chevron.misfit:
                return other
    return found


def _oscillates(chevron: Chevron) -> bool:
    turns = chevron.rate_mhz.value * min(chevron.decay_ns, 1e3) / 1e3
    return chevron.strength > _FAINT_SIGMAS and turns > 0.7


def _is_faint(chevron: Chevron) -> bool:
    return _oscillates(chevron) and chevron.r2 < _CLEAR_R2


def _success(
    frequency_ghz: float, chevron: Chevron, trace: Trace, false_lines_ghz: list[float]
) -> Finding:
    reason = f"The line at {frequency_ghz:.4f} GHz oscillates at a rate proportional to the drive."
    if others := [f for f in false_lines_ghz if abs(f - frequency_ghz) > _LINE_REACH_GHZ]:
        reason += f" The signal at {_listed(others)} GHz does not."
    values = {
        "qubit_frequency": Estimate(frequency_ghz, chevron.detuning_mhz.error / 1e3),
        "control_amplitude": chevron.control_amplitude,
    }
    return Finding(SUCCESS, reason, values, chevron.r2, traces=(trace, *chevron.traces))


def _listed(frequencies_ghz: list[float]) -> str:
    return ", ".join(f"{frequency:.3f}" for frequency in sorted(frequencies_ghz))


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="CheckQubitSpectroscopy",
            inputs=(ANY_FREQUENCY, Input(parameter=p.CONTROL_AMPLITUDE), *READOUT_INPUTS),
            outputs=(
                Output(parameter=p.QUBIT_FREQUENCY, provisional=True),
                Output(parameter=p.CONTROL_AMPLITUDE, provisional=True),
            ),
            run_parameters=(
                range_parameter(
                    "frequency_range",
                    "Where to look for the qubit, GHz.",
                    p.QUBIT_FREQUENCY.minimum,
                    p.QUBIT_FREQUENCY.maximum,
                ),
                *SHOT_PARAMETERS,
            ),
            typical_chip_seconds=2.5,
            typical_rounds=3,
            max_chip_seconds=MAX_CHIP_SECONDS,
        ),
        measure,
    ),
    "the scan, again if it was blank, and Rabi sweeps on each line",
)
