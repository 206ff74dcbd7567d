"""Measures the anharmonicity as the distance between the 0-1 and 1-2 lines.

Both lines are measured in one job, so the result holds even if the qubit has moved.

Sequence: a π pulse of swept frequency; and the same near the 1-2 line, between two flips.
    Then Ramsey fringes on each line.
Model: Rabi's formula finds each line, and a damped cosine places it.
Accepted if: both lines stand out and have fringes, and their distance is known to 0.15 MHz.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.program import Loop, Play, Program, Readings, Step, Sweep, Swept
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import EF_CONFIGURATION, Input, Output, TaskSpec
from qubitune.tasks.analysis import Fit, evidence, fit_separable, models, project
from qubitune.tasks.qubit.check_ef_spectroscopy.fringes import (
    HALF_NS,
    LOOPS,
    LineFringes,
    fit_fringes,
    fringe_steps,
)
from qubitune.tasks.routines.settings import (
    ANY_FREQUENCY,
    READOUT_INPUTS,
    SHOT_PARAMETERS,
    T1_HINT,
    readout,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.shots import probe_relaxation, square_pi
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.sweeps.scans import within
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import fitted_trace

# Under half the width that the short pulse gives a line.
_SEARCH_STEP_MHZ = 8.0
# How far each search reaches, and how hard it drives. The first is a share of the expected
# anharmonicity; the two-photon line lies at half of it. The second is over the drive that would
# suit a line whose gain is flat.
_SEARCHES = (0.25, 1.0), (0.4, 1.0), (0.4, 2.0), (0.4, 0.5), (0.4, 4.0)
# A short pulse for a wide line to find, and a long one for a narrow line to aim the fringes at.
_SEARCH_NS, _FINE_NS = 40.0, 150.0
# A step and a half of the search to either side.
_FINE_OFFSETS_MHZ = np.linspace(-12, 12, 25)
_FINE_REACH_GHZ = 0.025
# Noise alone stays under this in a sweep of that size.
_LINE_SIGMAS = 5.0
# One sigma. It keeps the anharmonicity within 1 MHz, with room for an error that is itself rough.
_TARGET_ERROR_MHZ = 0.15
# For what the fringes' model leaves out, such as the pull of warm neighbours.
_MODEL_ERROR_MHZ = 0.03
# A line's own fringes swing by its whole height. Those of a line that lies far off are much
# smaller, and may be aliased.
_LEAST_SWING = 0.25
# A slope of the gain moves a peak by less, and the fringes' fit reaches further.
_MOST_OFF_PEAK_MHZ = 8.0
_LINES = "0-1 line", "1-2 line"


def measure(context: Context) -> Rounds:
    budget, qubit_ghz = (
        ShotBudget(context, shots=64, rest_lifetimes=3),
        context.inputs["qubit_frequency"],
    )
    band = max(context.drive_band[0], qubit_ghz - context.carrier_span_ghz), context.drive_band[1]
    for (reach, drive), _ in zip(_SEARCHES, budget.rounds(), strict=False):
        expected_mhz = 1e3 * context.inputs["anharmonicity"]
        window = tuple(qubit_ghz + expected_mhz / 1e3 * (1 + side * reach) for side in (1, -1))
        low_ghz, high_ghz = within((window[0], window[1]), band, _FINE_REACH_GHZ)
        offsets_mhz = 1e3 * (low_ghz - qubit_ghz) + np.arange(
            0, 1e3 * (high_ghz - low_ghz), _SEARCH_STEP_MHZ
        )
        probe = _pulse(context, 1, qubit_ghz + offsets_mhz / 1e3, _SEARCH_NS, drive)
        without, with_flips = yield _program(context, budget, square_pi(context), [(probe,)] * 2)
        # A line that shows without the flips is not the 1-2 line, which needs an excited qubit.
        change = np.abs(with_flips - _median(with_flips)) - 2 * np.abs(without - _median(without))
        y = project(with_flips).y
        rough_mhz = float(offsets_mhz[np.convolve(change, [1, 2, 1], "same").argmax()])
        trace = Trace("Search", "offset from the 0-1 line (MHz)", offsets_mhz, y)
        trace = replace(trace, marks={"looked at closely": rough_mhz})
        if finding := (yield from _measure_both(context, budget, rough_mhz, drive)):
            return replace(finding, traces=(trace, *finding.traces))
        budget.retry_with_longer_rest()
    reason = (
        f"No line from {offsets_mhz[0]:.0f} to {offsets_mhz[-1]:.0f} MHz off the qubit's frequency "
        "moves the excited qubit, or the 0-1 line is not within 10 MHz of where it is stored."
    )
    return Finding("NO_F12", reason, reliability=FitReliability.NO_FIT, traces=(trace,))


def _measure_both(
    context: Context, budget: ShotBudget, rough_mhz: float, drive: float
) -> Generator[Program, Readings, Finding | None]:
    """None if either line does not show."""
    middles_ghz = context.inputs["qubit_frequency"] + np.array([0.0, rough_mhz / 1e3])
    fine_ns = float(context.on_grid(_FINE_NS))
    line = partial(_line, fine_ns)
    probes = [
        (_pulse(context, level, ghz + _FINE_OFFSETS_MHZ / 1e3, fine_ns, drive**level),)
        for level, ghz in enumerate(middles_ghz)
    ]
    readings = yield _program(context, budget, square_pi(context), probes)
    signals = [project(iq).y for iq in readings]
    fits = [_fit_line(y, line) for y in signals]
    flat = [fit_separable(lambda: [1], y) for y in signals]
    if min(map(evidence, flat, fits)) < _LINE_SIGMAS:
        return None
    traces = tuple(
        fitted_trace(label, "offset (MHz)", _FINE_OFFSETS_MHZ, y, fit, line)
        for label, y, fit in zip(_LINES, signals, fits, strict=True)
    )
    peaks_ghz = middles_ghz + [fit.parameters[0] / 1e3 for fit in fits]
    heights = [abs(fit.coefficients[0]) for fit in fits]
    finding = yield from _place_both(context, budget, peaks_ghz, heights, drive)
    return finding and replace(finding, traces=(*traces, *finding.traces))


def _place_both(
    context: Context,
    budget: ShotBudget,
    peaks_ghz: NDArray[np.float64],
    heights: list[float],
    drive: float,
) -> Generator[Program, Readings, Finding | None]:
    """None if a peak has no fringes of its own, and so is not the qubit's."""
    half_ns = float(context.on_grid(HALF_NS))
    flip = replace(square_pi(context), frequency_ghz=float(peaks_ghz[0]))
    steps = [
        fringe_steps(context, _pulse(context, level, float(ghz), half_ns, drive**level / 2))
        for level, ghz in enumerate(peaks_ghz)
    ]
    for attempt in range(5):
        readings = yield _program(context, budget, flip, steps, LOOPS)
        both = list(map(partial(fit_fringes, context), _LINES, readings))
        if not all(map(_are_its_own, both, heights)):
            return None
        value_mhz = 1e3 * (peaks_ghz[1] - peaks_ghz[0]) + both[1].offset_mhz - both[0].offset_mhz
        error_mhz = math.hypot(*(each.error_mhz for each in both))
        found = Estimate(float(value_mhz) / 1e3, math.hypot(error_mhz, _MODEL_ERROR_MHZ) / 1e3)
        finding = Finding(
            SUCCESS,
            f"The 1-2 line lies {value_mhz:.1f} MHz from the 0-1 line.",
            {"anharmonicity": found},
            min(each.fit.r2 for each in both),
            traces=(*both[0].traces, *both[1].traces),
        )
        faintness = _LINE_SIGMAS / max(min(each.sigmas for each in both), 1.0)
        shortfall = max(error_mhz * budget.precision / _TARGET_ERROR_MHZ, faintness) ** 2
        if shortfall <= 1:
            return finding
        if attempt == 0 and "t1" not in context.inputs:
            # Excitation that outlives the rest distorts the fringes, which no shots can cure.
            probed = yield from probe_relaxation(context, (flip,), readout(context))
            if not isinstance(probed, Finding):
                budget.rest_for(probed[0])
        if not budget.add_shots(min(1.3 * shortfall, 3)):
            break
    reason = f"The two lines place the anharmonicity only to {value_mhz:.1f} ± {error_mhz:.2f} MHz."
    if faintness > 1:
        reason = f"The fringes suggest {value_mhz:.1f} MHz, but other lines fit nearly as well."
    reason += budget.advice(shortfall)
    return replace(finding, status="LOW_SNR", reason=reason, reliability=FitReliability.UNRELIABLE)


def _are_its_own(fringes: LineFringes, peak_height: float) -> bool:
    is_near = abs(fringes.offset_mhz) < _MOST_OFF_PEAK_MHZ
    return is_near and fringes.swing > _LEAST_SWING * peak_height


def _line(pulse_ns: float, offsets_mhz: NDArray[np.float64], centre_mhz: float) -> list[ArrayLike]:
    """Rabi's formula for a square pi pulse, and a baseline."""
    return [models.rabi(500 / pulse_ns, offsets_mhz - centre_mhz, pulse_ns / 1e3), 1.0]


def _fit_line(y: NDArray[np.float64], line: Callable[..., list[ArrayLike]]) -> Fit:
    basis, starts = partial(line, _FINE_OFFSETS_MHZ), _FINE_OFFSETS_MHZ[:, None] + 0.1
    return fit_separable(basis, y, starts, lower=[-12.0], upper=[12.0])


def _pulse(
    context: Context, level: int, frequency_ghz: Swept, duration_ns: float, flips: float
) -> Play:
    """From that level to the next. The same drive turns the 1-2 transition √2 times as fast."""
    flip = square_pi(context)
    amplitude = flips * flip.amplitude * flip.duration_ns / duration_ns / math.sqrt(1 + level)
    return Play(frequency_ghz, min(amplitude, context.max_amplitude), duration_ns)


def _program(
    context: Context,
    budget: ShotBudget,
    flip: Play,
    steps: Sequence[tuple[Step, ...]],
    loops: tuple[Loop, ...] = (),
) -> Program:
    """Plays the first steps from the ground state, and the second between two flips. The last
    flip returns level 1 to the ground, from which level 2 is easier to tell."""
    sweeps = (Sweep(each, readout(context), loops) for each in (steps[0], (flip, *steps[1], flip)))
    return replace(budget.program(*sweeps), configuration=EF_CONFIGURATION)


def _median(iq: NDArray[np.complex128]) -> complex:
    return complex(np.median(iq.real), np.median(iq.imag))


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="CheckEFSpectroscopy",
            inputs=(
                ANY_FREQUENCY,
                Input(parameter=p.CONTROL_AMPLITUDE),
                Input(parameter=p.ANHARMONICITY),
                *READOUT_INPUTS,
                T1_HINT,
            ),
            outputs=(Output(parameter=p.ANHARMONICITY),),
            run_parameters=SHOT_PARAMETERS,
            typical_chip_seconds=2,
            typical_rounds=3,
            max_chip_seconds=MAX_CHIP_SECONDS,
            needs_configuration=EF_CONFIGURATION,
        ),
        measure,
    ),
    "searches, close sweeps and fringes of both lines, and perhaps its own look at T1",
)
