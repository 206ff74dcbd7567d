"""Shows Rabi oscillations against the amplitude of the π gate's pulse.

Sequence: that pulse, at a swept amplitude.
Model: a cosine that may fade and compress (`analyze("rabi_amplitude")`).
Accepted if: the analysis accepts its first extremum.
"""

from dataclasses import replace

from qubitune.hardware.gate_forms import gate_shape
from qubitune.hardware.program import Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.analysis import FitStatus, analyze
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.gates.gate_length import LONGEST_GATE_NS, first_length_ns
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps import plain_sweeps
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task
from qubitune.tasks.traces.fitted import trace_of

SPEC = TaskSpec(
    name="CheckAmplitudeRabi",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        Input(parameter=p.PI_LENGTH, required=False),
        Input(parameter=p.PI_RAMP, required=False),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    # One pulse cannot reach a gate's 0.5 %, and a detuning moves its extremum unseen.
    outputs=(
        Output(parameter=p.PI_AMPLITUDE, provisional=True),
        Output(parameter=p.PI_LENGTH, provisional=True),
    ),
    run_parameters=(
        settings.range_parameter(
            "amplitude_range", "First and last amplitude. Unless given, two periods.", 0.0, 1.0
        ),
        RunParameter(
            name="pi_duration",
            kind="float",
            description="Pulse length, ns. Unless given, the π gate's.",
            minimum=4.0,
            maximum=LONGEST_GATE_NS,
        ),
        *plain_sweeps.usual_parameters(points=51, shots=200),
    ),
    typical_chip_seconds=4.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

_FAILURES = {
    FitStatus.NO_SIGNAL: "NO_SIGNAL",
    FitStatus.WINDOW_TOO_SHORT: "OUT_OF_WINDOW",
    FitStatus.OUT_OF_RANGE: "OUT_OF_WINDOW",
}


def measure(context: Context) -> Rounds:
    stored, length_ns = context.inputs, first_length_ns(context, "pi")
    pulse = GatePulse(stored["qubit_frequency"], 1.0, length_ns, gate_shape("pi", stored))
    expected = stored["control_amplitude"] * 2 * SQUARE_HPI_NS / pulse.area_ns
    usual = 0.0, min(4 * expected, context.max_amplitude)
    amplitudes = plain_sweeps.even_sweep(context, "amplitude_range", usual)
    sweep = Sweep((replace(pulse.play(), amplitude=amplitudes),), settings.readout(context))
    (iq,) = yield plain_sweeps.program(context, sweep)

    fit = analyze("rabi_amplitude", amplitudes, iq)
    trace = trace_of(fit, f"A pulse of {length_ns:g} ns", "amplitude")
    seen = Finding(SUCCESS, fit.reason, r2=fit.r2, reliability=fit.reliability, traces=(trace,))
    if fit.value is None or fit.error is None:
        return replace(seen, status=_FAILURES.get(fit.status, "UNCLEAR_OSCILLATION"))
    return replace(
        seen,
        reason=f"A pulse of {length_ns:g} ns turns the qubit by π at amplitude {fit.value_text}.",
        values={
            "pi_amplitude": Estimate(fit.value, fit.error),
            "pi_length": Estimate(length_ns, 0.0),
        },
    )


TASK = Task(SPEC, measure)
