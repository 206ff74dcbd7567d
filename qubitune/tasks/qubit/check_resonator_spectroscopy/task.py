"""Finds a line's resonators, and then which of them answers this qubit's own drive line.

Sequence: a scan of the readout line and a ladder of powers (`line.py`); then each dip is read while
    this qubit's drive steps across where the qubit may be.
Model: dips or peaks on a rippled background (`resonances.py`); then the chi-squared of each
    against no change.
Accepted if: exactly one dip answers, and no other resonator lies on it.
"""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Play, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, TaskSpec
from qubitune.tasks.qubit.check_resonator_spectroscopy.line import (
    Dip,
    Scan,
    design_values,
    find_powers,
    scan_line,
)
from qubitune.tasks.routines.noise import excess_sigmas
from qubitune.tasks.routines.settings import ANY_FREQUENCY, READOUT_INPUTS, range_parameter, readout
from qubitune.tasks.routines.shots import NOISE_RISE, amplifier_noise
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.sweeps.scans import drive_scan, within
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import excerpt

# The qubit's frequency is not known yet, so a strong drive steps across where it may be: how far
# either side and in what steps (GHz), in multiples of `control_amplitude`, and with how many shots.
_DRIVES = ((0.15, 0.03, 6.0, 48), (0.72, 0.04, 12.0, 64), (0.72, 0.02, 20.0, 128))
# No rate turns the qubit full circle at all three.
_DURATIONS_NS = (100.0, 74.0, 126.0)
_IDLE_POINTS = 4
_MOST_EXTRA_SHOTS = 3.0
# One shot's noise over a dip's depth, up to which those shots will do. More takes its square.
_USUAL_NOISE, _MOST_SHOTS_FOR_NOISE = 0.4, 6.0
# Many resonators and looks are tried, and noise must pass in none.
_ANSWER_SIGMAS = 6.0
# Of the designed spacing. A resonator that is missing further off may only be faint.
_MERGED_SPACINGS = 0.8
_WIDTHS_SHOWN = 4.0


def measure(context: Context) -> Rounds:
    scan = yield from scan_line(context)
    designs_ghz = design_values(context, "readout_frequency")
    traces: tuple[Trace, ...] = (scan.trace,)

    def failure(status: str, reason: str) -> Finding:
        reliability = FitReliability.RELIABLE if scan.dips else FitReliability.NO_FIT
        return Finding(status, reason, r2=scan.r2, reliability=reliability, traces=traces)

    window = f"from {scan.trace.x[0]:.3f} to {scan.trace.x[-1]:.3f} GHz"
    if not scan.dips and not scan.transmits:
        return failure("NO_SIGNAL", f"Only noise comes back from the readout line {window}.")
    if not scan.dips:
        return failure("MISSING_PEAKS", f"The line transmits, but has no dip or peak {window}.")

    dips = yield from find_powers(context, scan)
    centres_ghz = [dip.line.centre for dip in dips]
    expected = int(np.abs(np.array(centres_ghz) - context.inputs["readout_frequency"]).argmin())
    answers = yield from _drive_qubit(context, dips, dips[expected].signal)
    best = int(np.argmax(answers))
    # A resonator that is hidden behind another may not show its qubit's answer at all.
    suspect = best if answers[best] >= _ANSWER_SIGMAS else expected
    traces += _closer_looks(scan, dips, suspect, answers)
    if overlap := _overlap(scan, suspect, designs_ghz):
        return failure("OVERLAPPING_RESONATORS", overlap)
    if answers[best] < _ANSWER_SIGMAS:
        silent = f"None of the line's {len(dips)} resonators answers this qubit's drive"
        if still := [f"{dip.line.centre:.4f}" for dip in dips if not dip.moves]:
            reason = f"{silent}, and power does not shift the one at {' or '.join(still)} GHz."
            return failure("NO_POWER_DEPENDENCE", reason)
        status = "MISSING_PEAKS" if len(dips) < len(designs_ghz) else "NO_QUBIT_RESPONSE"
        return failure(status, f"{silent}.")

    mine = dips[best].line
    if sum(answer > max(_ANSWER_SIGMAS, 0.6 * answers[best]) for answer in answers) > 1:
        return failure("SEVERAL_RESPONSES", "More than one resonator answers this qubit's drive.")

    reason = f"The resonator at {mine.centre:.4f} GHz answers this qubit's drive."
    if expected != best:
        reason += f" The one at {centres_ghz[expected]:.4f} GHz was expected to."
    amplitude = dips[best].amplitude
    values = {
        "readout_frequency": Estimate(mine.centre, mine.centre_error),
        "readout_amplitude": Estimate(amplitude, 0.2 * amplitude),
    }
    metrics = {"linewidth_mhz": mine.width * 1e3, "response_sigmas": answers[best]}
    return Finding(SUCCESS, reason, values, scan.r2, metrics, traces=traces)


def _closer_looks(
    scan: Scan, dips: list[Dip], mine: int, answers: list[float]
) -> tuple[Trace, ...]:
    line, centres_ghz = dips[mine].line, np.array([dip.line.centre for dip in dips])
    reach_ghz = _WIDTHS_SHOWN * line.width
    return (
        excerpt(
            scan.trace, "Likeliest resonator", line.centre - reach_ghz, line.centre + reach_ghz
        ),
        *(dip.trace for dip in dips),
        Trace(
            "Answer to this qubit's drive",
            "resonator (GHz)",
            centres_ghz,
            np.array(answers),
            y_label="change in the signal (sigmas)",
            sigma=1.0,
        ),
    )


def _drive_qubit(
    context: Context, dips: list[Dip], signal: float
) -> Generator[Program, Readings, list[float]]:
    """How clearly each resonator changes when this qubit is driven, in sigmas."""
    noises, for_noise = [], 1.0
    looks = [*_DRIVES, *[_DRIVES[-1]] * 2]
    while looks:
        reach_ghz, step_ghz, strength, usual_shots = looks.pop(0)
        expected_ghz = context.inputs["qubit_frequency"]
        window = (expected_ghz - reach_ghz, expected_ghz + reach_ghz)
        low_ghz, high_ghz = within(window, context.drive_band, step_ghz / 4)
        points = max(round((high_ghz - low_ghz) / step_ghz) + 1, len(_DURATIONS_NS))
        drives_ghz = np.linspace(low_ghz, high_ghz, points)
        wanted = strength * context.inputs["control_amplitude"]
        amplitude = min(wanted, context.max_amplitude)
        # A drive that the limit holds back excites the qubit at fewer of the steps.
        shots = round(usual_shots * for_noise * min(wanted / amplitude, _MOST_EXTRA_SHOTS))
        durations_ns = context.on_grid(_DURATIONS_NS).tolist()
        idle, sweeps = Play(drives_ghz[points // 2], np.zeros(_IDLE_POINTS), durations_ns[0]), []
        for dip in dips:
            read = replace(readout(context), frequency_ghz=dip.line.centre, amplitude=dip.amplitude)
            sweeps += [Sweep((idle,), read), *drive_scan(drives_ghz, amplitude, durations_ns, read)]
        played = yield Program(tuple(sweeps), shots, single_shot=True)
        readings = np.concatenate(played).reshape(len(dips), -1, shots)
        answers = []
        for iq in readings:
            means = iq.mean(axis=1)
            # The whole spread of the shots, since readout that excites the qubit adds to it.
            variance = float(np.var(iq, axis=1, ddof=1).mean()) / (2 * shots) + 1e-300
            chi_squared = float(np.sum(np.abs(means - means.mean()) ** 2)) / variance
            answers.append(excess_sigmas(chi_squared, 2 * len(means) - 2))
        noises.append(amplifier_noise(readings[0]))
        for_noise = (min(noises) / (_USUAL_NOISE * signal)) ** 2
        for_noise = min(max(for_noise, 1.0), _MOST_SHOTS_FOR_NOISE)
        if len(noises) == 1 and for_noise > 2:
            looks.insert(0, _DRIVES[0])
        # Silence counts only from a last look that met no burst of noise.
        is_silent = len(looks) <= 2 and noises[-1] < NOISE_RISE * min(noises)
        if max(answers) >= _ANSWER_SIGMAS or is_silent:
            break
    return answers


def _overlap(scan: Scan, index: int, designs_ghz: list[float]) -> str | None:
    """What shows that another resonator lies on this one, if anything does."""
    dips, mine = scan.dips, scan.dips[index]
    if mine in scan.doubled:
        return f"Two resonators lie about a linewidth apart, or less, at {mine.centre:.4f} GHz."
    if scan.is_clear and _is_merged([dip.centre for dip in dips], index, designs_ghz):
        return (
            f"The line shows {len(dips)} resonators for {len(designs_ghz)} qubits, and this "
            f"qubit's at {mine.centre:.4f} GHz lies where two are expected."
        )
    return None


def _is_merged(centres_ghz: list[float], index: int, designs_ghz: list[float]) -> bool:
    """Whether a resonator is missing, and this dip lies between two designs that have no other."""
    if len(centres_ghz) >= len(designs_ghz):
        return False
    distances_ghz = np.abs(np.subtract.outer(centres_ghz, designs_ghz))
    is_near = distances_ghz[index] < _MERGED_SPACINGS * np.median(np.diff(designs_ghz))
    return int(np.sum(is_near & (distances_ghz.argmin(axis=0) == index))) > 1


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="CheckResonatorSpectroscopy",
            inputs=(*READOUT_INPUTS, ANY_FREQUENCY, Input(parameter=p.CONTROL_AMPLITUDE)),
            outputs=(
                Output(parameter=p.READOUT_FREQUENCY, provisional=True),
                Output(parameter=p.READOUT_AMPLITUDE, provisional=True),
            ),
            run_parameters=(
                range_parameter(
                    "frequency_range",
                    "Where to look for the line's resonators, GHz.",
                    p.READOUT_FREQUENCY.minimum,
                    p.READOUT_FREQUENCY.maximum,
                ),
                READOUT_DURATION,
            ),
            typical_chip_seconds=1.1,
            typical_rounds=3,
            max_chip_seconds=240,
        ),
        measure,
    ),
    "the scan, and sweeps of power and drive on each dip",
)
