"""How long a gate is: as a person gave it, else as stored, and longer only where it must be."""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.gate_forms import gate_length_ns
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import number
from qubitune.tasks.task import Context

LONGEST_GATE_NS = 1000.0
# A lengthened gate aims this far below what it must keep to, so that drift leaves its length.
_HEADROOM = 0.9


def first_length_ns(context: Context, gate: str) -> float:
    asked_ns = number(context, f"{gate}_duration")
    return float(context.on_grid(asked_ns or gate_length_ns(gate, context.inputs)))


def longest_ns(context: Context, gate: str) -> float:
    """A length that a person gave stays. Any other may grow as far as the grant allows."""
    if number(context, f"{gate}_duration"):
        return first_length_ns(context, gate)
    granted = context.output_bounds.get(f"{gate}_length")
    return min((granted and granted.maximum) or math.inf, LONGEST_GATE_NS)


def lengthened(context: Context, gate: str, pulse: GatePulse, most: float) -> GatePulse | None:
    """The shortest pulse of that shape and turn with room below the amplitude `most`; or else the
    longest allowed, if that is below it at all."""
    limit_ns, turn, fitting = longest_ns(context, gate), pulse.amplitude * pulse.area_ns, None
    for length_ns in context.on_grid(np.arange(pulse.duration_ns + 2, limit_ns + 1, 2)).tolist():
        if length_ns > limit_ns or (fitting and fitting.amplitude <= _HEADROOM * most):
            break
        longer = replace(pulse, duration_ns=length_ns)
        if turn / longer.area_ns <= most:
            fitting = replace(longer, amplitude=turn / longer.area_ns)
    return fitting
