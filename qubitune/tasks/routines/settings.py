"""The inputs and run parameters that many tasks declare, and how they are read."""

import math

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.gate_forms import form_of
from qubitune.hardware.program import Measure
from qubitune.model import parameters as p
from qubitune.model.task_spec import READOUT_DURATION, Input, RunParameter
from qubitune.tasks.task import Context

READOUT_INPUTS = (Input(parameter=p.READOUT_FREQUENCY), Input(parameter=p.READOUT_AMPLITUDE))
"""A poorer readout costs shots, but moves no result that describes the qubit."""
ANY_FREQUENCY = Input(parameter=p.QUBIT_FREQUENCY)
"""For a result that describes the qubit, whatever pulse it was seen with."""
T1_HINT = Input(parameter=p.T1, required=False)
T1_SCATTER_HINT = Input(parameter=p.T1_SCATTER, required=False)
T2_ECHO_HINT = Input(parameter=p.T2_ECHO, required=False)
T2_STAR_HINT = Input(parameter=p.T2_STAR, required=False)

# One sigma, as defects near a transmon's frequency come and go.
USUAL_T1_SCATTER = 0.2
MOST_SHOTS = 100_000
_POINTS = 51
_SHARED_NS = 32e3

SHOT_PARAMETERS = (
    RunParameter(
        name="precision",
        kind="float",
        description="Asks for errors this many times smaller than usual.",
        default=1.0,
        minimum=1.0,
        maximum=5.0,
    ),
    RunParameter(
        name="shots",
        kind="int",
        description="Shots at each point. Fixes them: no round is added for precision.",
        minimum=1,
        maximum=MOST_SHOTS,
    ),
    RunParameter(
        name="interval",
        kind="float",
        description="Rest between shots, ns. Chosen from T1 unless given.",
        minimum=1_000.0,
        maximum=5e7,
    ),
    READOUT_DURATION,
)
RESTLESS = RunParameter(
    name="restless",
    kind="bool",
    description="Starts each shot from the last one's outcome, without a rest, where that works.",
    default=False,
)


def range_parameter(
    name: str, description: str, low: float, high: float, default: tuple[float, float] | None = None
) -> RunParameter:
    return RunParameter(
        name=name, kind="range", description=description, default=default, minimum=low, maximum=high
    )


def target_r2(default: float) -> RunParameter:
    """A grant's gate on R² raises it."""
    return RunParameter(
        name="target_r2",
        kind="float",
        description="Takes enough shots for this R², though the result needs fewer.",
        default=default,
        minimum=0.0,
        maximum=0.99,
    )


def envelope_inputs(gate: str) -> tuple[Input, ...]:
    """The lab's own envelope, where it has one. An amplitude holds for no other."""
    names = [name for name in form_of(gate, {}) if name != f"{gate}_length"]
    return tuple(Input(parameter=p.PARAMETERS[n], required=False, tolerance=0.0) for n in names)


def time_sweep_parameters(swept: str, longest_ns: float) -> tuple[RunParameter, ...]:
    return (
        range_parameter(
            "time_range",
            f"First and last {swept}, ns. Fixes an evenly spaced sweep.",
            0.0,
            longest_ns,
        ),
        RunParameter(
            name="points",
            kind="int",
            description=f"Fixes an even sweep of so many points; {_POINTS} with only `time_range`.",
            minimum=8,
            maximum=2001,
        ),
    )


def number(context: Context, name: str) -> float | None:
    value = context.run_parameters.get(name)
    return None if value is None or isinstance(value, tuple) else float(value)


def has_fixed_sweep(context: Context) -> bool:
    return bool({"time_range", "points"} & context.run_parameters.keys())


def times_ns(context: Context, own_ns: NDArray[np.float64]) -> NDArray[np.float64]:
    """The task's own times, unless the user asked for an even sweep."""
    if not has_fixed_sweep(context):
        return own_ns
    ends = context.run_parameters.get("time_range")
    first_ns, last_ns = ends if isinstance(ends, tuple) else (0.0, own_ns.max())
    return np.linspace(first_ns, last_ns, int(number(context, "points") or _POINTS))


def shared_ns(context: Context, best_ns: float, ratio: float = 2.0) -> float:
    """A scale for a sweep. Only sweeps of equal timing are joined, so where they may be, this is
    the nearest of a few scales, each `ratio` times the last."""
    if not context.may_join:
        return best_ns
    return float(_SHARED_NS * ratio ** round(math.log(best_ns / _SHARED_NS, ratio)))


def rest_factor(context: Context) -> float:
    """Fits allow for what one point leaves to the next. If the backend does not say which point
    that is, the rest must be long enough to leave nothing."""
    return 1.0 if context.capabilities.keeps_shot_order else 2.5


def lifetime_ns(context: Context, name: str) -> float | None:
    """A stored lifetime. It is a hint, which the data may overrule."""
    return context.inputs[name] * 1e3 if name in context.inputs else None


def scatter_to_rule_out(context: Context, name: str, usual: float) -> float:
    """For the task that measures the scatter `name`, which may have begun since it was stored.
    Fixed shots ask for one round, in which only a stored scatter can be allowed for."""
    return max(context.inputs.get(name, 0.0), 0.0 if number(context, "shots") else usual)


def scatter_from_t1(context: Context) -> float:
    """The most by which T1's scatter moves a decay that it is part of. Where CheckT1 found the
    qubit steady, no other task need spend rounds on that."""
    if "t1_scatter" in context.inputs:
        return context.inputs["t1_scatter"]
    return scatter_to_rule_out(context, "t1_scatter", USUAL_T1_SCATTER)


def readout(context: Context) -> Measure:
    return Measure(
        context.inputs["readout_frequency"],
        min(context.inputs["readout_amplitude"], context.max_amplitude),
        number(context, READOUT_DURATION.name) or 0.0,
    )
