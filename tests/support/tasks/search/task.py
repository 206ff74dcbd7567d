from qubitune.model.parameters import QUBIT_FREQUENCY
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.task import Task
from tests.support.scripted import measure_with, success

TASK = Task(
    TaskSpec(
        name="Search",
        inputs=(Input(parameter=QUBIT_FREQUENCY),),
        outputs=(Output(parameter=QUBIT_FREQUENCY, provisional=True),),
        typical_chip_seconds=0.2,
        max_chip_seconds=2.0,
    ),
    measure_with(lambda context: success(qubit_frequency=5.01)),
)
