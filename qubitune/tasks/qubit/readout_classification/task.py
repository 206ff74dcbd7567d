"""Counts how often single shots of each state are read right, from a qubit that has relaxed.

Sequence: single shots with and without a flip of several DRAG π/2 pulses, and a few early fringes.
    All of them rest (`rested.py`), or only those for the thermal population (`restless.py`).
Model: a threshold on Fisher's axis; the counts allow for what each shot leaves the next.
Accepted if: the noise was steady, the qubit is on its drive, the states differ, the fidelity is
    known to 0.2 points, and it has not fallen by more than `max_fidelity_drop`.
"""

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.model.values.dependence import EXACT_READOUT
from qubitune.tasks.qubit.readout_classification.rested import with_rests
from qubitune.tasks.qubit.readout_classification.restless import without_rests
from qubitune.tasks.qubit.readout_classification.verdicts import with_thermal
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import (
    RESTLESS,
    SHOT_PARAMETERS,
    T1_HINT,
    T1_SCATTER_HINT,
    T2_ECHO_HINT,
    envelope_inputs,
    lifetime_ns,
)
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.routines.thermal.thermometer import THERMAL_HINT, Thermometer
from qubitune.tasks.task import Context, Finding, Rounds, Task


def measure(context: Context) -> Rounds:
    if not (t1_ns := lifetime_ns(context, "t1")):
        return (yield from with_rests(context))
    found = yield from without_rests(context, t1_ns)
    if isinstance(found, Finding):
        return found
    if not context.run_parameters["with_thermal"]:
        return (yield from with_rests(context))
    # It comes first, since the line's phase drifts away from a classifier.
    flip = GatePulse.stored(context, "drag_hpi").flip
    thermal = yield from Thermometer(context, found.t1_ns, flip, usual_rises=found.rises).finding()
    return with_thermal((yield from with_rests(context)), thermal)


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="ReadoutClassification",
            inputs=(
                Input(parameter=p.QUBIT_FREQUENCY, tolerance=700e-6),
                Input(parameter=p.DRAG_HPI_AMPLITUDE, relative_tolerance=0.015),
                Input(parameter=p.DRAG_HPI_LENGTH, tolerance=0.0),
                Input(parameter=p.DRAG_HPI_BETA),
                *envelope_inputs("drag_hpi"),
                *EXACT_READOUT,
                T1_HINT,
                T1_SCATTER_HINT,
                T2_ECHO_HINT,
                Input(parameter=p.AVERAGE_READOUT_FIDELITY, required=False),
                THERMAL_HINT,
            ),
            outputs=(
                Output(parameter=p.AVERAGE_READOUT_FIDELITY),
                Output(parameter=p.READOUT_FIDELITY_0),
                Output(parameter=p.READOUT_FIDELITY_1),
                *(Output(parameter=each) for each in p.CLASSIFIER),
                Output(parameter=p.THERMAL_POPULATION, optional=True, outlasts_inputs=True),
            ),
            run_parameters=(
                *(each for each in SHOT_PARAMETERS if each.name != "interval"),
                RESTLESS,
                RunParameter(
                    name="with_thermal",
                    kind="bool",
                    description="Gives the thermal population too, even where all shots rest.",
                    default=False,
                ),
                RunParameter(
                    name="max_fidelity_drop",
                    kind="float",
                    description="A fidelity this far under the stored one calls for new settings.",
                    minimum=0.01,
                    maximum=0.5,
                ),
            ),
            typical_chip_seconds=2.4,
            typical_rounds=3,
            max_chip_seconds=MAX_CHIP_SECONDS,
        ),
        measure,
    ),
    "the shots, and its own checks of T1 and the frequency",
)
