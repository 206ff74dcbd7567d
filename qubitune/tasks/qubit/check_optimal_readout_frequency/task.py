"""Finds the readout frequency at which the qubit's two states look most different.

Sequence: the readout at a swept frequency, with and without a flip.
Model: a Lorentzian peak in the distance between the two states' signals.
Accepted if: the peak stands out, lies inside the sweep, and is known to 0.5 MHz, or to a tenth of
    its width if that is less.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from qubitune.hardware.program import Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.analysis import Fit, evidence, fit_separable, models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines.settings import (
    ANY_FREQUENCY,
    READOUT_INPUTS,
    SHOT_PARAMETERS,
    T1_HINT,
    readout,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.shots import square_pi
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import fitted_trace

# The dispersive shift puts the best frequency within a few MHz of the dip.
_FIRST_STEP_MHZ, _STEPS = 1.0, np.arange(-10.0, 11.0)
# A peak further out has only one flank in the sweep, and a narrower one too few points.
_EDGE_STEPS, _LEAST_WIDTH_STEPS = 7.0, 2.5
_FINEST_STEP_MHZ = 0.2
# Well inside the range that CheckOptimalReadoutAmplitude goes on to search.
_LARGEST_ERROR_MHZ, _LARGEST_ERROR_WIDTHS = 0.5, 0.1
_PEAK_SIGMAS = 5.0


def measure(context: Context) -> Rounds:
    budget, centre_ghz = ShotBudget(context, shots=48), context.inputs["readout_frequency"]
    step_mhz = _FIRST_STEP_MHZ
    for turn in range(6):
        frequency_ghz = centre_ghz + _STEPS * step_mhz / 1e3
        swept = replace(readout(context), frequency_ghz=frequency_ghz)
        ground, excited = yield budget.program(
            Sweep((), swept), Sweep((square_pi(context),), swept)
        )
        distance = np.abs(excited - ground)
        fit = fit_separable(
            partial(_peak, _STEPS),
            distance,
            [[_STEPS[distance.argmax()] + 0.1, width] for width in (1.5, 5, 12)],
            lower=[_STEPS[0], 0.8],
            upper=[_STEPS[-1], 40],
        )
        trace = _trace(frequency_ghz, distance, fit)
        offset_mhz, width_mhz, error_mhz = step_mhz * np.array([*fit.parameters, fit.errors[0]])
        allowed_mhz = min(_LARGEST_ERROR_MHZ, _LARGEST_ERROR_WIDTHS * width_mhz) / budget.precision
        flat = fit_separable(lambda: [1], distance)
        seen = fit.coefficients[0] > 0 and evidence(flat, fit) > _PEAK_SIGMAS
        if seen and abs(offset_mhz) > _EDGE_STEPS * step_mhz:
            centre_ghz += offset_mhz / 1e3
        elif seen and width_mhz < _LEAST_WIDTH_STEPS * step_mhz and step_mhz > _FINEST_STEP_MHZ:
            centre_ghz += offset_mhz / 1e3
            step_mhz = max(width_mhz / 5, _FINEST_STEP_MHZ)
        elif seen and error_mhz < allowed_mhz:
            best = Estimate(centre_ghz + offset_mhz / 1e3, error_mhz / 1e3)
            reason = f"The states differ most at {best.value:.4f} GHz."
            values, metrics = {"readout_frequency": best}, {"width_mhz": float(width_mhz)}
            trace = replace(trace, marks={"best": best.value})
            return Finding(SUCCESS, reason, values, fit.r2, metrics, traces=(trace,))
        elif turn > 0 and "t1" not in context.inputs and budget.retry_with_longer_rest():
            continue  # A qubit that has not relaxed distorts the peak, which no shots can cure.
        elif not budget.add_shots(min((error_mhz / allowed_mhz) ** 2, 3) if seen else 3):
            break
    window = f"from {frequency_ghz[0]:.4f} to {frequency_ghz[-1]:.4f} GHz"
    reason = f"The two states differ at no clear frequency {window}."
    return Finding(
        "NO_SIGNAL", reason, r2=fit.r2, reliability=FitReliability.NO_FIT, traces=(trace,)
    )


def _peak(steps: Array, centre: float, width: float) -> list[Array | float]:
    return [models.lorentzian(2 * (steps - centre) / width), 1]


def _trace(frequency_ghz: Array, distance: Array, fit: Fit) -> Trace:
    return fitted_trace(
        "Distance between states",
        "readout frequency (GHz)",
        frequency_ghz,
        distance,
        fit,
        lambda ghz, *shape: _peak(np.interp(ghz, frequency_ghz, _STEPS), *shape),
        y_label="distance",
    )


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="CheckOptimalReadoutFrequency",
            inputs=(ANY_FREQUENCY, Input(parameter=p.CONTROL_AMPLITUDE), *READOUT_INPUTS, T1_HINT),
            # The best frequency moves with the amplitude, so a later task finds both.
            outputs=(Output(parameter=p.READOUT_FREQUENCY, provisional=True),),
            run_parameters=SHOT_PARAMETERS,
            typical_chip_seconds=0.5,
            max_chip_seconds=MAX_CHIP_SECONDS,
        ),
        measure,
    ),
    "the sweep, repeated to centre the peak or clear it up",
)
