"""Leaves as much in the ledger as a task of tuneup does, with made-up results and no fit."""

import numpy as np

from qubitune.hardware.program import Measure, Program, Sweep
from qubitune.model.parameters import PARAMETERS
from qubitune.model.task_spec import Output, RunParameter, TaskSpec
from qubitune.tasks.task import Estimate, Finding, Task, Trace

OUTPUTS_BY_NODE = [
    names.split()
    for names in (
        "readout_frequency readout_amplitude",
        "anharmonicity",
        "control_amplitude pi_amplitude pi_length",
        "hpi_amplitude hpi_length",
        "drag_hpi_amplitude drag_hpi_length drag_hpi_beta",
        "drag_pi_amplitude drag_pi_length drag_pi_beta",
        "average_readout_fidelity readout_fidelity_0 readout_fidelity_1",
        "t1",
        "t2_echo",
        "average_gate_fidelity",
        "qubit_frequency t2_star",
    )
]
DELAYS_NS = np.linspace(0, 5e4, 51)


def measure(context):
    for _ in range(2):
        (iq,) = yield Program((Sweep((), Measure(10.2, 0.1, 384.0)),), shots=1)
    rng = np.random.default_rng(int(abs(iq[0]) * 1e15))
    fit = np.exp(-DELAYS_NS / 2e4)
    traces = tuple(
        Trace(label, "delay (ns)", DELAYS_NS, fit + rng.normal(0, 0.03, fit.size), fit)
        for label in ("In phase", "Quadrature")
    )
    if rng.random() < 0.01:
        return Finding("NO_SIGNAL", "Nothing responds to a drive.", traces=traces)
    values = {}
    for name in OUTPUTS_BY_NODE[context.run_parameters["node"]]:
        low, high = PARAMETERS[name].minimum, PARAMETERS[name].maximum
        values[name] = Estimate(low + (high - low) * rng.normal(0.5, 0.02), 1e-6)
    return Finding("SUCCESS", "Made up.", values, r2=1.0, traces=traces)


SPEC = TaskSpec(
    name="StandIn",
    outputs=tuple(
        Output(parameter=PARAMETERS[name]) for names in OUTPUTS_BY_NODE for name in names
    ),
    run_parameters=(RunParameter(name="node", kind="int", description="Picks the outputs."),),
    typical_chip_seconds=0.001,
    max_chip_seconds=60,
)
TASK = Task(SPEC, measure)
