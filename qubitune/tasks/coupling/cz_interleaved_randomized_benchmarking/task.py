"""Measures the error and the leakage of the stored CZ gate.

The sequence, the model and the rule that accepts it are in `pairs/benchmarking/interleaved.py`.
One round before them measures how the gate decays, for its coherence limit (`cz/decay.py`).
"""

from dataclasses import replace

from qubitune.hardware.cz import CZ
from qubitune.model import parameters as p
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_CZ
from qubitune.tasks.routines.cz.decay import FIRST_SHOTS, POINT_SIGMA, measure_decay, pulsed_limit
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.pairs.benchmarking.interleaved import RUN_PARAMETERS, benchmark
from qubitune.tasks.routines.pairs.gate import Gate
from qubitune.tasks.routines.pairs.pair import CZ_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Rounds, Task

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
    typical_chip_seconds=4.5,
    typical_rounds=3.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    gate = Gate.stored(pair)
    # The echo takes the shots that it needs, whatever the benchmark is told to play.
    own = {name: value for name, value in context.run_parameters.items() if name != "shots"}
    echoed, cz = Pair(replace(context, run_parameters=own)), CZ.stored(context.inputs, pair.qubits)
    resonance = Resonance.stored(echoed)
    decay = yield from measure_decay(resonance, cz, echoed.budget(FIRST_SHOTS), POINT_SIGMA)
    limit = None if decay.joint.is_faint else pulsed_limit(resonance, cz, [decay])
    return (yield from benchmark(pair, gate, limit))


TASK = naming_rounds(Task(SPEC, measure), "an echo around the gate, and then new circuits in each")
