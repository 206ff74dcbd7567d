"""Counts how often a resting qubit is found excited.

Sequence: single shots of a long, gentle readout: a few after a flip, and many at rest.
Model: two Gaussian clouds of one width, and the shots that jump between them (`routines/thermal`).
Accepted if: the model fits, and the share is known to 0.33 points. If not, the task gives no value
    and still succeeds, since nothing else depends on it.
"""

from qubitune.model import parameters as p
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, TaskSpec
from qubitune.tasks.routines.settings import ANY_FREQUENCY, READOUT_INPUTS
from qubitune.tasks.routines.shots import square_pi
from qubitune.tasks.routines.thermal.thermometer import THERMAL_HINT, Thermometer
from qubitune.tasks.task import Context, Rounds, Task


def measure(context: Context) -> Rounds:
    return Thermometer(context, 1e3 * context.inputs["t1"], (square_pi(context),)).finding()


TASK = Task(
    TaskSpec(
        name="CheckThermalPopulation",
        inputs=(
            ANY_FREQUENCY,
            Input(parameter=p.CONTROL_AMPLITUDE),
            Input(parameter=p.T1),
            *READOUT_INPUTS,
            THERMAL_HINT,
        ),
        outputs=(Output(parameter=p.THERMAL_POPULATION, optional=True),),
        run_parameters=(READOUT_DURATION,),
        typical_chip_seconds=1.2,
        typical_rounds=2,
        max_chip_seconds=240,
    ),
    measure,
)
