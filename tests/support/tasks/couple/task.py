from qubitune.model.parameters import CR_REVERSED, QUBIT_FREQUENCY, ZX90_GATE_FIDELITY
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.task import Task
from tests.support.scripted import measure_with, success

TASK = Task(
    TaskSpec(
        name="Couple",
        target="coupling",
        inputs=(Input(parameter=CR_REVERSED, required=False),),
        qubit_inputs=(Input(parameter=QUBIT_FREQUENCY, tolerance=1e-4),),
        outputs=(Output(parameter=ZX90_GATE_FIDELITY),),
        typical_chip_seconds=0.2,
        max_chip_seconds=2.0,
    ),
    measure_with(lambda context: success(zx90_gate_fidelity=0.99)),
)
