"""Makes Bell states with the stored ZX90 gate, and measures their fidelity.

The sequence, the model and the rule that accepts it are in `pairs/bell_states.py`.
"""

from qubitune.model import parameters as p
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_ZX90
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pairs.bell_states import measure_bell_states
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Task

SPEC = TaskSpec(
    name="CheckBellState",
    target="coupling",
    inputs=BENCHMARKED_ZX90,
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=(Output(parameter=p.BELL_STATE_FIDELITY),),
    run_parameters=settings.SHOT_PARAMETERS,
    typical_chip_seconds=1.8,
    typical_rounds=1.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

TASK = naming_rounds(
    Task(SPEC, measure_bell_states), "the same circuits, until the signal was clear"
)
