"""Measures the error and the leakage of the stored ZX90 gate.

The sequence, the model and the rule that accepts it are in `pairs/benchmarking/interleaved.py`.
"""

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_ZX90
from qubitune.tasks.routines.pairs.benchmarking.interleaved import RUN_PARAMETERS, benchmark
from qubitune.tasks.routines.pairs.coherence_limit import coherence_limit
from qubitune.tasks.routines.pairs.gate import Gate
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Rounds, Task

SPEC = TaskSpec(
    name="ZX90InterleavedRandomizedBenchmarking",
    target="coupling",
    inputs=(*BENCHMARKED_ZX90, Input(parameter=p.STATIC_ZZ, required=False)),
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=(
        *(Output(parameter=each) for each in (p.ZX90_GATE_FIDELITY, p.ZX90_DEPOLARIZING_RATE)),
        Output(parameter=p.ZX90_LEAKAGE),
        Output(parameter=p.TWO_QUBIT_GATE_COHERENCE_LIMIT, optional=True),
    ),
    run_parameters=RUN_PARAMETERS,
    typical_chip_seconds=3.8,
    typical_rounds=2.4,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    gate = Gate.stored(pair)
    return (yield from benchmark(pair, gate, coherence_limit(pair, gate.duration_ns)))


TASK = naming_rounds(Task(SPEC, measure), "new circuits in each")
