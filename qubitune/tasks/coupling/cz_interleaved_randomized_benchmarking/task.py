"""Measures the error and the leakage of the stored CZ gate.

The sequence, the model and the rule that accepts it are in `pairs/benchmarking/interleaved.py`. A
CZ commutes with the static ZZ, which acts during the layers too. So an error of its conditional
phase would read too high or too low, and is measured first.
"""

import math
from dataclasses import replace

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_CZ
from qubitune.tasks.routines.pairs.benchmarking.conditional_phase import measure_conditional_phase
from qubitune.tasks.routines.pairs.benchmarking.interleaved import RUN_PARAMETERS, benchmark
from qubitune.tasks.routines.pairs.pair import CZ_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Finding, Rounds, Task

# A short gate's error need be known only to a larger share of itself than a ZX90's.
_FIRST_SHOTS, _SHOTS_OF_ALL_ROUNDS = 50, 80

SPEC = TaskSpec(
    name="CZInterleavedRandomizedBenchmarking",
    target="coupling",
    inputs=(*BENCHMARKED_CZ, Input(parameter=p.STATIC_ZZ, required=False)),
    qubit_inputs=CZ_QUBIT_INPUTS,
    outputs=(
        *(Output(parameter=each) for each in (p.CZ_GATE_FIDELITY, p.CZ_DEPOLARIZING_RATE)),
        Output(parameter=p.CZ_LEAKAGE),
        Output(parameter=p.TWO_QUBIT_GATE_COHERENCE_LIMIT, optional=True),
    ),
    run_parameters=RUN_PARAMETERS,
    typical_chip_seconds=2.0,
    typical_rounds=2.4,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


def measure(context: Context) -> Rounds:
    # The phase takes the shots that it needs, whatever the benchmark is told to play.
    own = {name: v for name, v in context.run_parameters.items() if name != "shots"}
    excess = yield from measure_conditional_phase(Pair(replace(context, run_parameters=own)))
    if isinstance(excess, Finding):
        return excess
    finding = yield from benchmark(Pair(context), _FIRST_SHOTS, _SHOTS_OF_ALL_ROUNDS, excess.value)
    if excess.error >= math.pi:
        return finding
    degrees, error = map(math.degrees, excess)
    remark = f"Its conditional phase is {180 + degrees:.1f} ± {error:.1f}°."
    return replace(finding, reason=f"{finding.reason} {remark}")


TASK = naming_rounds(Task(SPEC, measure), "the conditional phase, and then new circuits in each")
