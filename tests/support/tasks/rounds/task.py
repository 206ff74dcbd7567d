from qubitune.model.parameters import QUBIT_FREQUENCY
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.task import Task
from tests.support.scripted import PROGRAM, success


def measure(context):
    for _ in range(3):
        yield PROGRAM
    return success(qubit_frequency=5.0)


TASK = Task(
    TaskSpec(
        name="Rounds",
        inputs=(Input(parameter=QUBIT_FREQUENCY),),
        outputs=(Output(parameter=QUBIT_FREQUENCY),),
        typical_chip_seconds=1.5,
        max_chip_seconds=60.0,
    ),
    measure,
)
