"""A lab's own task: the Rabi rate at twice the usual amplitude, over twice the usual rate."""

import math

import numpy as np

from qubitune.hardware.program import Measure, Play, Program, Sweep
from qubitune.model import parameters as p
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, TaskSpec
from qubitune.tasks.analysis import analyze
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task
from qubitune.tasks.traces.fitted import trace_of

LINEARITY = p.Parameter(name="drive_linearity", unit="", minimum=0.5, maximum=1.5)

SPEC = TaskSpec(
    name="CheckDriveLinearity",
    inputs=(
        Input(parameter=p.QUBIT_FREQUENCY, tolerance=100e-6),
        Input(parameter=p.CONTROL_AMPLITUDE),
        Input(parameter=p.READOUT_FREQUENCY),
        Input(parameter=p.READOUT_AMPLITUDE),
    ),
    outputs=(Output(parameter=LINEARITY),),
    run_parameters=(READOUT_DURATION,),
    typical_chip_seconds=3.5,
    max_chip_seconds=10.0,
)


def measure(context: Context) -> Rounds:
    inputs, durations_ns = context.inputs, context.on_grid(np.arange(0.0, 244.0, 6.0))
    readout = Measure(
        inputs["readout_frequency"],
        inputs["readout_amplitude"],
        context.run_parameters["readout_duration"],
    )
    pulses = [
        Play(inputs["qubit_frequency"], factor * inputs["control_amplitude"], durations_ns)
        for factor in (1, 2)
    ]
    sweeps = tuple(Sweep((pulse,), readout) for pulse in pulses)
    readings = yield Program(sweeps, shots=100, rest_ns=400_000)

    weak, strong = fits = [analyze("rabi_time", durations_ns, iq) for iq in readings]
    traces = tuple(
        trace_of(fit, label, "duration (ns)")
        for label, fit in zip(("Usual drive", "Twice the drive"), fits, strict=True)
    )
    if refused := [fit for fit in fits if not fit.accepted]:
        return Finding("NO_OSCILLATION", refused[0].reason, traces=traces)
    ratio = strong.value / (2 * weak.value)
    error = ratio * math.hypot(weak.error / weak.value, strong.error / strong.value)
    return Finding(
        "SUCCESS",
        f"twice the amplitude drives {2 * ratio:.3f} times as fast",
        {LINEARITY.name: Estimate(ratio, error)},
        r2=min(weak.r2, strong.r2),
        traces=traces,
    )


TASK = Task(SPEC, measure)
