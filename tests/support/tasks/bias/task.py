from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Bias, Channel, Port
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.task import Task
from tests.support.scripted import PROGRAM, measure_with, success


def measure(context):
    mate = context.run_parameters.get("mate")
    line = Channel(Port.FLUX, None if mate is None else str(mate))
    bias = Bias(np.array([context.run_parameters["level"]]), line)
    program = replace(PROGRAM, sweeps=(replace(PROGRAM.sweeps[0], steps=(bias,)),))
    return measure_with(lambda _: success(flux_bias=0.3), program)(context)


TASK = Task(
    TaskSpec(
        name="Bias",
        inputs=(Input(parameter=FLUX_BIAS, required=False),),
        outputs=(Output(parameter=FLUX_BIAS),),
        run_parameters=(
            RunParameter(name="level", kind="float", description="To play.", default=0.2),
            RunParameter(name="mate", kind="int", description="Whose line, if not its own."),
        ),
        typical_chip_seconds=0.2,
        max_chip_seconds=2.0,
        moves_flux=True,
        mate_bias_tolerance=1.0,
    ),
    measure,
)
