"""One round of 51 points, with raw data and a candidate, but no fit."""

import numpy as np

from qubitune.hardware.program import Measure, Program, Sweep, Wait
from qubitune.model.parameters import T1
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.task import Estimate, Finding, Task


def measure(context):
    sweep = Sweep((Wait(2 * np.arange(51.0)),), Measure(7.0, 0.1, 384.0))
    (iq,) = yield Program((sweep,), shots=1, rest_ns=0.0)
    return Finding("SUCCESS", "measured", {"t1": Estimate(10 + iq[0].real, 0.1)}, r2=1.0)


SPEC = TaskSpec(
    name="NoFit", outputs=(Output(parameter=T1),), typical_chip_seconds=0.001, max_chip_seconds=1
)
TASK = Task(SPEC, measure)
