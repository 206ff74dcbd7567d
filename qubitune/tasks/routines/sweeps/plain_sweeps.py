"""What the experiments for a person share: one round of even sweeps, which settings replace."""

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Sweep
from qubitune.model.parameters import READOUT_FREQUENCY
from qubitune.model.task_spec import RunParameter
from qubitune.tasks.routines.settings import (
    MOST_SHOTS,
    SHOT_PARAMETERS,
    lifetime_ns,
    number,
    range_parameter,
)
from qubitune.tasks.task import Context

# Under 1 % of the excitation is left, so that the plain data needs no correction.
_REST_LIFETIMES = 5.0
_USUAL_T1_NS = 80e3
# The resonator must also empty.
_LEAST_REST_NS = 20e3


FREQUENCY_RANGE = range_parameter(
    "frequency_range",
    "First and last readout frequency, GHz. Unless given, around the stored one.",
    READOUT_FREQUENCY.minimum,
    READOUT_FREQUENCY.maximum,
)


def count_parameter(name: str, description: str, default: int, maximum: int) -> RunParameter:
    return RunParameter(
        name=name, kind="int", description=description, default=default, minimum=8, maximum=maximum
    )


def usual_parameters(points: int, shots: int) -> tuple[RunParameter, ...]:
    return (
        count_parameter("points", "How many points span the sweep.", points, 2001),
        count_parameter("shots", "Shots at each point.", shots, MOST_SHOTS),
        *(each for each in SHOT_PARAMETERS if each.name in ("interval", "readout_duration")),
    )


def ends_of(context: Context, name: str, usual: tuple[float, float]) -> tuple[float, float]:
    given = context.run_parameters.get(name)
    return given if isinstance(given, tuple) else usual


def even_sweep(context: Context, name: str, usual: tuple[float, float]) -> NDArray[np.float64]:
    return np.linspace(*ends_of(context, name, usual), int(number(context, "points") or 0))


def readout_frequencies_ghz(context: Context, reach_ghz: float) -> NDArray[np.float64]:
    """`frequency_range`, or else as far to each side of the stored one as the line reaches."""
    centre_ghz, (low_ghz, high_ghz) = context.inputs["readout_frequency"], context.readout_band
    usual = max(centre_ghz - reach_ghz, low_ghz), min(centre_ghz + reach_ghz, high_ghz)
    return even_sweep(context, "frequency_range", usual)


def program(context: Context, *sweeps: Sweep, usual_rest_ns: float | None = None) -> Program:
    t1_ns = lifetime_ns(context, "t1") or _USUAL_T1_NS
    relaxed_ns = max(round(_REST_LIFETIMES * t1_ns, -2), _LEAST_REST_NS)
    rest_ns = number(context, "interval") or usual_rest_ns or relaxed_ns
    return Program(sweeps, int(number(context, "shots") or 0), rest_ns)
