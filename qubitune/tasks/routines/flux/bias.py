"""Where a tunable qubit is biased, how far that may be swept, and how well it must be set."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.model import parameters as p
from qubitune.model.chip import FluxRange
from qubitune.model.task_spec import Input
from qubitune.tasks.task import Context

ANY_BIAS = Input(parameter=p.FLUX_BIAS, required=False)
"""For a task that sweeps the bias, and only starts from the stored one."""
BIAS_LABEL = "flux bias"

MOST_DROP_GHZ = 200e-6
"""A committed bias leaves the qubit no further below its sweet spot."""


def allowed_offset(curvature_ghz: float) -> float:
    """The distance from the sweet spot at which the qubit has dropped that far."""
    return math.sqrt(MOST_DROP_GHZ / curvature_ghz)


def bias_range(context: Context) -> FluxRange:
    if context.flux_range is None:
        raise ValueError("the qubit has no flux range")
    return context.flux_range


def in_range(context: Context, levels: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(np.clip(levels, *bias_range(context)))


def present_bias(context: Context) -> float:
    return float(in_range(context, context.inputs.get(p.FLUX_BIAS.name, 0.0)))
