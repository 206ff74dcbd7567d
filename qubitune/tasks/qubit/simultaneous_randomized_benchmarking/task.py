"""Benchmarks a qubit's gates alone, and then while all its mates play random gates too.

Sequence: that of `routines/benchmarking.py`, twice. The second time, each granted qubit on the same
    line, box or coupling plays its own random Cliffords for as long, and no readout tone.
Model: `A p^n` for each.
Accepted if: both are.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Companion, Lookup, Program, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Input, Output
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.benchmarking import benchmark, benchmarking_task
from qubitune.tasks.routines.clifford import clifford_group
from qubitune.tasks.routines.pulses import GatePulse, silence
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

_FIDELITY, _RATE = p.SIMULTANEOUS_GATE_FIDELITY, p.DEPOLARIZING_RATE


def measure(context: Context) -> Rounds:
    if not context.mates:
        return Finding(SUCCESS, "No other granted qubit with a gate shares its hardware.")
    alone = yield from _benchmark(replace(context, mates={}))
    if alone.status != SUCCESS:
        return replace(alone, reason=f"Alone: {alone.reason}", values={})
    together = yield from _benchmark(context)
    traces = _named("Alone", alone) + _named("Together", together)
    if together.status != SUCCESS:
        return replace(together, reason=f"Together: {together.reason}", values={}, traces=traces)
    own, joint = (_error(each) for each in (alone, together))
    added = f"{joint.value - own.value:.1e} ± {math.hypot(joint.error, own.error):.0e}"
    return replace(
        together,
        reason=(
            f"The error of a Clifford is {own.value:.2e} alone, and {joint.value:.2e} beside qubit "
            f"{', '.join(context.mates)}. Playing together adds {added}."
        ),
        values={_FIDELITY.name: together.values[_FIDELITY.name]},
        metrics={"error_alone": own.value, "added_error": joint.value - own.value},
        traces=traces,
    )


def _benchmark(context: Context) -> Rounds:
    """No other job joins it. Excited mates move the frequency, which is part of their cost."""
    rounds = benchmark(
        replace(context, may_join=False),
        _FIDELITY.name,
        _RATE.name,
        interleaved=False,
        checks_frequency=not context.mates,
    )
    rng = np.random.default_rng([context.seed, 1])
    try:
        program = next(rounds)
        while True:
            assert isinstance(program, Program)
            beside = [Companion(q, _gates(m, program, rng)) for q, m in context.mates.items()]
            program = rounds.send((yield replace(program, sensitivity=None, beside=tuple(beside))))
    except StopIteration as end:
        finding: Finding = end.value
    return finding


def _gates(mate: Context, program: Program, rng: np.random.Generator) -> Program:
    """As many as fit into each of the program's random sequences."""
    gate, group, sweeps = GatePulse.stored(mate, "drag_hpi"), clifford_group(), []
    for sweep in program.sweeps:
        silent = silence(mate, sweep.measure)
        if not any(isinstance(step, Lookup) for step in sweep.steps):
            sweeps.append(Sweep((Wait(np.zeros(sweep.points)),), silent))
            continue
        lengths = (sweep.durations_ns - silent.duration_ns + 1e-6) // gate.duration_ns
        indices = tuple(group.draw(int(length), rng) for length in lengths)
        sweeps.append(Sweep((Lookup(group.blocks(gate.play()), indices),), silent))
    return Program(tuple(sweeps), 1, program.rest_ns)


def _error(finding: Finding) -> Estimate:
    fidelity = finding.values[_FIDELITY.name]
    return Estimate(1 - fidelity.value, fidelity.error)


def _named(label: str, finding: Finding) -> tuple[Trace, ...]:
    return tuple(replace(each, label=label) for each in finding.traces if isinstance(each, Trace))


_PLAIN = benchmarking_task("SimultaneousRandomizedBenchmarking", _FIDELITY, _RATE, False).spec

_TASK = Task(
    _PLAIN.model_copy(
        update={
            "mate_inputs": (
                settings.ANY_FREQUENCY,
                Input(parameter=p.DRAG_HPI_AMPLITUDE),
                Input(parameter=p.DRAG_HPI_BETA),
                *(Input(parameter=each, required=False) for each in p.GATE_FORMS["drag_hpi"]),
                Input(parameter=p.READOUT_FREQUENCY),
            ),
            "outputs": (Output(parameter=_FIDELITY, optional=True),),
            "typical_chip_seconds": 5.0,
            "typical_rounds": 4.0,
            "max_chip_seconds": 2 * MAX_CHIP_SECONDS,
        }
    ),
    measure,
)
TASK = naming_rounds(_TASK, "alone and then together, with new sequences in each")
