"""Measures the anharmonicity as the distance between the 0-1 and 1-2 lines.

Both lines are measured in one job, so the result holds even if the qubit has moved.

Sequence: a π pulse of swept frequency; and the same near the 1-2 line, between two flips.
Model: Rabi's formula for each line.
Accepted if: both lines stand out, the upper one lies inside its sweep, and their distance is known
    to 0.15 MHz.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.program import Play, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import EF_CONFIGURATION, Input, Output, TaskSpec
from qubitune.tasks.analysis import Fit, evidence, fit_separable, models, project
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
# A share of the expected anharmonicity; the two-photon line lies at half of it.
_SEARCH_REACHES = (0.25, 0.4, 0.4)
# A short pulse for a wide line to find, and a long one for a narrow line to place.
_SEARCH_NS, _FINE_NS = 40.0, 150.0
# A step and a half of the search to either side.
_FINE_OFFSETS_MHZ = np.linspace(-12, 12, 25)
_FINE_REACH_GHZ = 0.025
# Noise alone stays under this in a sweep of that size.
_LINE_SIGMAS = 5.0
# One sigma. It keeps the anharmonicity within 1 MHz, with room for the drive's own shift.
_TARGET_ERROR_MHZ = 0.15


def measure(context: Context) -> Rounds:
    budget, qubit_ghz = (
        ShotBudget(context, shots=64, rest_lifetimes=3),
        context.inputs["qubit_frequency"],
    )
    band = max(context.drive_band[0], qubit_ghz - context.carrier_span_ghz), context.drive_band[1]
    for reach in _SEARCH_REACHES:
        expected_mhz = 1e3 * context.inputs["anharmonicity"]
        window = tuple(qubit_ghz + expected_mhz / 1e3 * (1 + side * reach) for side in (1, -1))
        low_ghz, high_ghz = within((window[0], window[1]), band, _FINE_REACH_GHZ)
        offsets_mhz = 1e3 * (low_ghz - qubit_ghz) + np.arange(
            0, 1e3 * (high_ghz - low_ghz), _SEARCH_STEP_MHZ
        )
        probe = _pi_pulse(context, qubit_ghz + offsets_mhz / 1e3, _SEARCH_NS, upper=True)
        with_flips, without = yield _program(
            budget, _between_flips(context, probe), Sweep((probe,), readout(context))
        )
        # A line that shows without the flips is not the 1-2 line, which needs an excited qubit.
        change = np.abs(with_flips - _median(with_flips)) - 2 * np.abs(without - _median(without))
        y = project(with_flips).y
        rough_mhz = float(offsets_mhz[np.convolve(change, [1, 2, 1], "same").argmax()])
        trace = Trace("Search", "offset from the 0-1 line (MHz)", offsets_mhz, y)
        trace = replace(trace, marks={"looked at closely": rough_mhz})
        if finding := (yield from _measure_both(context, budget, rough_mhz)):
            return replace(finding, traces=(trace, *finding.traces))
        budget.retry_with_longer_rest()
    reason = (
        f"No line from {offsets_mhz[0]:.0f} to {offsets_mhz[-1]:.0f} MHz off the qubit's frequency "
        "moves the excited qubit, or the 0-1 line is not within 10 MHz of where it is stored."
    )
    return Finding("NO_F12", reason, reliability=FitReliability.NO_FIT, traces=(trace,))


def _measure_both(
    context: Context, budget: ShotBudget, rough_mhz: float
) -> Generator[Program, Readings, Finding | None]:
    """None if either line does not show."""
    lower_ghz = context.inputs["qubit_frequency"] + _FINE_OFFSETS_MHZ / 1e3
    fine_ns = float(context.on_grid(_FINE_NS))
    line = partial(_line, fine_ns)
    for attempt in range(5):
        lower = Sweep((_pi_pulse(context, lower_ghz, fine_ns, upper=False),), readout(context))
        probe = _pi_pulse(context, lower_ghz + rough_mhz / 1e3, fine_ns, upper=True)
        readings = yield _program(budget, lower, _between_flips(context, probe))
        signals = [project(iq).y for iq in readings]
        fits = [_fit_line(y, line) for y in signals]
        flat = [fit_separable(lambda: [1], y) for y in signals]
        if min(map(evidence, flat, fits)) < _LINE_SIGMAS:
            return None
        value_mhz = rough_mhz + fits[1].parameters[0] - fits[0].parameters[0]
        error_mhz = math.hypot(*(fit.errors[0] for fit in fits))
        finding = Finding(
            SUCCESS,
            f"The 1-2 line lies {value_mhz:.1f} MHz from the 0-1 line.",
            {"anharmonicity": Estimate(value_mhz / 1e3, error_mhz / 1e3)},
            min(fit.r2 for fit in fits),
            traces=tuple(
                fitted_trace(label, "offset (MHz)", _FINE_OFFSETS_MHZ, y, fit, line)
                for label, y, fit in zip(("0-1 line", "1-2 line"), signals, fits, strict=True)
            ),
        )
        shortfall = (error_mhz * budget.precision / _TARGET_ERROR_MHZ) ** 2
        is_centred = abs(fits[1].parameters[0]) < 8
        if shortfall <= 1 and is_centred:
            return finding
        rough_mhz += fits[1].parameters[0]
        if attempt == 0 and "t1" not in context.inputs:
            # Excitation that outlives the rest distorts the lines, which no shots can cure.
            probed = yield from probe_relaxation(context, (square_pi(context),), readout(context))
            if not isinstance(probed, Finding):
                budget.rest_for(probed[0])
        if shortfall > 1 and not budget.add_shots(min(1.3 * shortfall, 3)):
            break
    reason = f"The two lines place the anharmonicity only to {value_mhz:.1f} ± {error_mhz:.2f} MHz."
    reason += budget.advice(shortfall)
    return replace(finding, status="LOW_SNR", reason=reason, reliability=FitReliability.UNRELIABLE)


def _line(pulse_ns: float, offsets_mhz: NDArray[np.float64], centre_mhz: float) -> list[ArrayLike]:
    """Rabi's formula for a square pi pulse, and a baseline."""
    return [models.rabi(500 / pulse_ns, offsets_mhz - centre_mhz, pulse_ns / 1e3), 1.0]


def _fit_line(y: NDArray[np.float64], line: Callable[..., list[ArrayLike]]) -> Fit:
    basis, starts = partial(line, _FINE_OFFSETS_MHZ), _FINE_OFFSETS_MHZ[:, None] + 0.1
    return fit_separable(basis, y, starts, lower=[-12.0], upper=[12.0])


def _pi_pulse(
    context: Context, frequency_ghz: NDArray[np.float64], duration_ns: float, upper: bool
) -> Play:
    flip = square_pi(context)
    # The same drive turns the 1-2 transition √2 times as fast.
    amplitude = flip.amplitude * flip.duration_ns / duration_ns / math.sqrt(1 + upper)
    return Play(frequency_ghz, amplitude, duration_ns)


def _between_flips(context: Context, probe: Play) -> Sweep:
    """The second flip returns level 1 to the ground, from which level 2 is easier to tell."""
    flip = square_pi(context)
    return Sweep((flip, probe, flip), readout(context))


def _program(budget: ShotBudget, *sweeps: Sweep) -> Program:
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
    "searches, close sweeps of both lines, and perhaps its own look at T1",
)
