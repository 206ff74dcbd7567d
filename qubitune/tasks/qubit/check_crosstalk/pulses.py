"""The pulse that the qubit and its mates play, with no calibrated gate."""

import math

from qubitune.hardware.program import Play, Swept
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS
from qubitune.tasks.task import Context


def quarter_turn(context: Context, phase_rad: Swept = 0.0) -> Play:
    usual, step_ns = context.inputs["control_amplitude"], context.capabilities.sample_period_ns
    least_ns = SQUARE_HPI_NS * max(usual / context.max_amplitude, 1.0)
    length_ns = math.ceil(max(least_ns, context.capabilities.shortest_ns) / step_ns) * step_ns
    amplitude = min(usual * SQUARE_HPI_NS / length_ns, context.max_amplitude)
    return Play(context.inputs["qubit_frequency"], amplitude, length_ns, phase_rad=phase_rad)
