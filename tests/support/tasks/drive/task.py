from qubitune.model.parameters import CONTROL_AMPLITUDE, QUBIT_FREQUENCY
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.task import Task
from tests.support.scripted import measure_with, success

TASK = Task(
    TaskSpec(
        name="Drive",
        inputs=(
            Input(parameter=QUBIT_FREQUENCY, tolerance=1e-4),
            Input(parameter=CONTROL_AMPLITUDE),
        ),
        outputs=(Output(parameter=CONTROL_AMPLITUDE),),
        typical_chip_seconds=0.2,
        max_chip_seconds=2.0,
    ),
    measure_with(lambda context: success(control_amplitude=0.2)),
)
