"""Finds the readout frequency at which the qubit's two states look most different.

Sequence: the readout at a swept frequency, with and without a flip.
Model: a Lorentzian peak in the distance between the two states' signals.
Accepted if: the peak stands out, lies inside the sweep, and is known to 0.5 MHz.
"""

from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.analysis import evidence, fit_separable, models
from qubitune.tasks.routines.settings import (
    ANY_FREQUENCY,
    READOUT_INPUTS,
    SHOT_PARAMETERS,
    T1_HINT,
    readout,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.shots import square_pi
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

# The dispersive shift puts the best frequency within a few MHz of the dip.
_OFFSETS_MHZ = np.linspace(-10, 10, 21)
# A peak further out has only one flank in the sweep.
_EDGE_MHZ = 7.0
# Well inside the range that CheckOptimalReadoutAmplitude goes on to search.
_LARGEST_ERROR_MHZ = 0.5
_PEAK_SIGMAS = 5.0


def measure(context: Context) -> Rounds:
    budget, centre_ghz = ShotBudget(context, shots=48), context.inputs["readout_frequency"]
    for _ in range(4):
        frequency_ghz = centre_ghz + _OFFSETS_MHZ / 1e3
        swept = replace(readout(context), frequency_ghz=frequency_ghz)
        ground, excited = yield budget.program(
            Sweep((), swept), Sweep((square_pi(context),), swept)
        )
        distance = np.abs(excited - ground)
        fit = fit_separable(
            lambda centre, width: [models.lorentzian(2 * (_OFFSETS_MHZ - centre) / width), 1],
            distance,
            [[_OFFSETS_MHZ[distance.argmax()] + 0.1, width] for width in (3, 6, 12)],
            lower=[_OFFSETS_MHZ[0], 1.5],
            upper=[_OFFSETS_MHZ[-1], 40],
        )
        trace = Trace(
            "Distance between states", "frequency (GHz)", frequency_ghz, distance, fit.curve
        )
        offset_mhz, error_mhz = fit.parameters[0], fit.errors[0]
        flat = fit_separable(lambda: [1], distance)
        seen = fit.coefficients[0] > 0 and evidence(flat, fit) > _PEAK_SIGMAS
        if seen and abs(offset_mhz) > _EDGE_MHZ:
            centre_ghz += offset_mhz / 1e3
        elif seen and error_mhz < _LARGEST_ERROR_MHZ / budget.precision:
            best = Estimate(centre_ghz + offset_mhz / 1e3, error_mhz / 1e3)
            reason = f"The states differ most at {best.value:.4f} GHz."
            return Finding(SUCCESS, reason, {"readout_frequency": best}, fit.r2, traces=(trace,))
        elif not (budget.retry_with_longer_rest() or budget.add_shots(3)):
            break
    reason = f"The two states differ at no clear frequency within 10 MHz of {centre_ghz:.4f} GHz."
    return Finding(
        "NO_SIGNAL", reason, r2=fit.r2, reliability=FitReliability.NO_FIT, traces=(trace,)
    )


TASK = Task(
    TaskSpec(
        name="CheckOptimalReadoutFrequency",
        inputs=(ANY_FREQUENCY, Input(parameter=p.CONTROL_AMPLITUDE), *READOUT_INPUTS, T1_HINT),
        # The best frequency moves with the amplitude, so the final one is found together with it.
        outputs=(Output(parameter=p.READOUT_FREQUENCY, provisional=True),),
        run_parameters=SHOT_PARAMETERS,
        typical_chip_seconds=0.5,
        max_chip_seconds=MAX_CHIP_SECONDS,
    ),
    measure,
)
