"""What the measurements of T1, T2 echo and T2* have in common.

Lifetimes are fitted, guessed and averaged as the logarithm of a time in ns.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.effort import Effort
from qubitune.tasks.routines.refinement import Aim, Probe, refine
from qubitune.tasks.task import Context, Estimate, Rounds

HPI_INPUTS = (
    settings.ANY_FREQUENCY,
    Input(parameter=p.HPI_AMPLITUDE),
    Input(parameter=p.HPI_LENGTH, required=False),
    Input(parameter=p.HPI_RAMP, required=False),
    *settings.READOUT_INPUTS,
)
RUN_PARAMETERS = (*settings.time_sweep_parameters("delay", 5e7), *settings.EFFORT_PARAMETERS)
ALLOWED_ERROR = 0.031
"""One sigma. It keeps a lifetime within 15 % at 4.5 sigma."""

_USUAL_NS = 45e3
_SHORTEST, _LONGEST = math.log(50.0), math.log(5e6)
_MOST_MISPLACEMENT = math.log(2.0)
_MOST_STEP = math.log(8.0)


def first_aim(context: Context, hints: Mapping[str, float]) -> Aim:
    """`hints` gives what to multiply each stored lifetime by. The first is the one measured."""
    for rank, (name, factor) in enumerate(hints.items()):
        if known_ns := settings.lifetime_ns(context, name):
            return Aim(math.log(factor * known_ns), wide=rank > 0)
    return Aim(math.log(_USUAL_NS), wide=True)


def delays_for(
    context: Context, aim: Aim, close: NDArray[np.float64], wide: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The user's sweep, or one of two patterns in units of the guess."""
    if (fixed := settings.fixed_sweep(context)) is not None:
        return context.on_grid(fixed)
    return context.on_grid(in_ns(aim.guess) * (wide if aim.wide else close))


def in_ns(logarithm: float) -> float:
    return math.exp(min(max(logarithm, _SHORTEST), _LONGEST))


def in_us(logarithm: Estimate) -> Estimate:
    value = math.exp(logarithm.value) / 1e3
    return Estimate(value, value * logarithm.error)


def search_limits(delays_ns: NDArray[np.float64]) -> tuple[NDArray[np.float64], float, float]:
    """Starts for a fit of the lifetime, and its lower and upper bounds."""
    longest = math.log(max(delays_ns.max(), 10.0))
    return longest + np.arange(-6.0, 3)[:, None], longest - 9, longest + 4


def better_aim(
    context: Context, aim: Aim, delays_ns: NDArray[np.float64], found: Estimate, rested: bool
) -> Aim | None:
    """None if the sweep saw the signal fall through 1/e, and did not just extrapolate to it."""
    if aim.wide or settings.fixed_sweep(context) is not None:
        x = delays_ns / math.exp(found.value)
        placed = x.min() < 0.5 and x.max() > 1 and ((x > 0.3) & (x < 2)).any()
    else:
        placed = abs(found.value - aim.guess) < _MOST_MISPLACEMENT
    if placed and rested:
        return None
    guess = min(max(found.value, aim.guess - _MOST_STEP), aim.guess + _MOST_STEP)
    return Aim(guess, wide=guess != found.value or found.error > 0.25)


def measure_lifetime(name: str, probe: Probe, first: Aim, effort: Effort) -> Rounds:
    finding, found = yield from refine(probe, first, effort, lambda _: ALLOWED_ERROR)
    if found is None:
        return finding
    value = in_us(found)
    reason = f"The signal falls to 1/e in {value.value:.3g} ± {value.error:.2g} us."
    return replace(finding, reason=reason, values={name: value})
