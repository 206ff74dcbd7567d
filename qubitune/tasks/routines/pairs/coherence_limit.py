"""The error that relaxation and dephasing give a two-qubit gate, however well it is calibrated."""

import math

import numpy as np
from numpy.typing import NDArray

from qubitune.model.task_spec import RunParameter
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.settings import lifetime_ns, number
from qubitune.tasks.task import Estimate

# One sigma: the lifetimes' own errors, and what the drive changes about dephasing.
_RELATIVE_ERROR = 0.1
# Closer to the limit than this share of it, or this error, a gate is as good as it need be.
NEAR_SHARE, NEAR_ERROR = 0.25, 1e-3
MAX_EXCESS = RunParameter(
    name="max_excess",
    kind="float",
    description="The share of its coherence limit by which a gate's error may exceed it.",
    default=NEAR_SHARE,
    minimum=0.05,
    maximum=1000.0,
)


def allowed_excess(pair: Pair, limit: NDArray[np.float64] | float) -> NDArray[np.float64]:
    share = number(pair.context, MAX_EXCESS.name) or 0.0
    return np.asarray(np.maximum(share * limit, NEAR_ERROR))


def coherence_limit(pair: Pair, gate_ns: float) -> Estimate | None:
    """The average error of idling that long, or None without stored lifetimes.

    The echo and the drive refocus slow noise, so it takes T2 echo.
    """
    process_fidelity = 1.0
    for qubit in pair.context.qubits.values():
        t1_ns, t2_ns = lifetime_ns(qubit, "t1"), lifetime_ns(qubit, "t2_echo")
        if not (t1_ns and t2_ns):
            return None
        process_fidelity *= (1 + math.exp(-gate_ns / t1_ns) + 2 * math.exp(-gate_ns / t2_ns)) / 4
    error = 0.8 * (1 - process_fidelity)
    return Estimate(error, _RELATIVE_ERROR * error)


def is_beyond(error: Estimate, limit: Estimate, share: float = NEAR_SHARE) -> bool:
    """Whether the error is clearly more than the limit, and by more than this share of it."""
    sigma = math.hypot(error.error, limit.error)
    return error.value - limit.value > max(share * limit.value, NEAR_ERROR, 3 * sigma)


def against_limit(error: Estimate, limit: Estimate | None) -> str:
    """A sentence on whether calibrating more can help."""
    if limit is None:
        return "Without both qubits' T1 and T2 echo, its coherence limit is unknown."
    excess, sigma = error.value - limit.value, math.hypot(error.error, limit.error)
    start = f"{limit.value:.1e}"
    if is_beyond(error, limit):
        return f"The coherence limit is {start}, so calibrating again may gain {excess:.0e}."
    if excess + 2 * sigma > max(limit.value, 2 * NEAR_ERROR):
        return f"The coherence limit is {start}, which this is too rough to tell it from."
    return f"The coherence limit is {start}, so calibrating more would gain little."
