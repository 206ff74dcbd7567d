"""What the measurements of T1, T2 echo and T2* have in common."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input
from qubitune.tasks import settings
from qubitune.tasks.decay import LIFETIME_ERROR, Plan, Probe, is_well_placed, refine
from qubitune.tasks.effort import Effort
from qubitune.tasks.task import Context, Estimate, Rounds

HPI_INPUTS = (
    settings.ANY_FREQUENCY,
    Input(parameter=p.HPI_AMPLITUDE),
    Input(parameter=p.HPI_LENGTH, required=False),
    *settings.READOUT_INPUTS,
)
RUN_PARAMETERS = (*settings.time_sweep_parameters("delay", 5e7), *settings.EFFORT_PARAMETERS)

_USUAL_NS = 40e3
_SHORTEST_NS, _LONGEST_NS = 50.0, 1e7


def first_plan(context: Context, hints: Mapping[str, float]) -> Plan:
    """`hints` gives what to multiply each stored lifetime by. The first is the one measured."""
    for rank, (name, factor) in enumerate(hints.items()):
        if known_ns := settings.lifetime_ns(context, name):
            return Plan(factor * known_ns, wide=rank > 0)
    return Plan(_USUAL_NS, wide=True)


def delays_for(
    context: Context, plan: Plan, close: NDArray[np.float64], wide: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The user's sweep, or one of two patterns in units of the guess."""
    if (fixed := settings.fixed_sweep(context)) is not None:
        return settings.on_grid(fixed)
    guess_ns = min(max(plan.guess, _SHORTEST_NS), _LONGEST_NS)
    return settings.on_grid(guess_ns * (wide if plan.wide else close))


def covers(context: Context, plan: Plan, delays_ns: NDArray[np.float64], found_ns: float) -> bool:
    """Whether the sweep saw the signal fall through 1/e, and did not just extrapolate to it."""
    if plan.wide or settings.fixed_sweep(context) is not None:
        during = (delays_ns > 0.2 * found_ns) & (delays_ns < 3 * found_ns)
        return bool(delays_ns.min() < found_ns / 2 and found_ns < delays_ns.max() and during.any())
    return is_well_placed(found_ns, plan.guess)


def measure_lifetime(
    context: Context, name: str, probe: Probe, first: Plan, effort: Effort
) -> Rounds:
    finding, found = yield from refine(probe, first, effort, lambda ns: LIFETIME_ERROR * ns)
    if found is None:
        return finding
    value = Estimate(found.value / 1e3, found.error / 1e3)
    reason = f"The signal falls to 1/e in {value.value:.3g} ± {value.error:.2g} us."
    return replace(finding, reason=reason, values={name: value})
