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
from qubitune.tasks.analysis import Fit, Quantity, fit_separable, models
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.decays.refinement import Probe, Window, refine
from qubitune.tasks.routines.scatter import Aim, Pool
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate, Rounds

HPI_INPUTS = (
    settings.ANY_FREQUENCY,
    Input(parameter=p.HPI_AMPLITUDE),
    Input(parameter=p.HPI_LENGTH, required=False),
    Input(parameter=p.HPI_RAMP, required=False),
    *settings.READOUT_INPUTS,
    settings.T1_SCATTER_HINT,
)
"""None has a tolerance: a poor pulse lowers the signal, but leaves its decay alone."""
RUN_PARAMETERS = (
    *settings.time_sweep_parameters("delay", 5e7),
    *settings.SHOT_PARAMETERS,
    settings.RESTLESS,
)
ALLOWED_ERROR = 0.029
"""One sigma. It keeps a lifetime within 15 % at 4.8 sigma: 64 qubits commit 70,000 a year."""

_LIMIT = 0.15
# The middle of what transmons have, for a first, wide look.
_USUAL_NS = 45e3
_SHORTEST, _LONGEST = math.log(50.0), math.log(5e6)
# A sweep within a factor of two of the lifetime still sees it fall through 1/e.
_MOST_MISPLACEMENT = math.log(2.0)
# Of a shared sweep, in lifetimes. A close sweep that is misplaced by that much reaches as far.
_LEAST_REACH, _SHARED_STEP = 0.85, 3.0
# A fit that extrapolates further than this says only which way to go.
_MOST_STEP = math.log(8.0)


def first_window(context: Context, hints: Mapping[str, float]) -> Window:
    """`hints` gives what to multiply each stored lifetime by. The first is the one measured."""
    for rank, (name, factor) in enumerate(hints.items()):
        if known_ns := settings.lifetime_ns(context, name):
            return Window(math.log(factor * known_ns), wide=rank > 0)
    return Window(math.log(_USUAL_NS), wide=True)


def delays_for(
    context: Context, window: Window, close: NDArray[np.float64], wide: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The user's sweep, or one of two patterns in units of the guess."""
    pattern = wide if window.wide or settings.has_fixed_sweep(context) else close
    return context.on_grid(settings.times_ns(context, in_ns(window.guess) * pattern))


def shared_delays(
    context: Context, window: Window, usual_ns: NDArray[np.float64]
) -> NDArray[np.float64]:
    """One sweep for every qubit whose lifetime it spans, so that their jobs can be joined. Time
    goes on the longest delays, so the short ones that other qubits need add little."""
    guess_ns, scale = in_ns(window.guess), 1.0
    while guess_ns > scale * usual_ns.max() / _LEAST_REACH:
        scale *= _SHARED_STEP
    while guess_ns < scale * usual_ns[usual_ns > 0].min() * _LEAST_REACH:
        scale /= _SHARED_STEP
    return context.on_grid(scale * usual_ns)


def in_ns(logarithm: float) -> float:
    return math.exp(min(max(logarithm, _SHORTEST), _LONGEST))


def in_us(logarithms: Pool) -> Estimate:
    """The mean of the lifetimes, which lies above that of their logarithms."""
    value = math.exp(logarithms.mean.value + logarithms.scatter.value**2 / 2) / 1e3
    return Estimate(value, value * logarithms.mean.error)


def rough_text(logarithm: Estimate) -> str:
    value_us = in_ns(logarithm.value) / 1e3
    return str(Quantity(value_us, value_us * logarithm.error, "us"))


def search_limits(delays_ns: NDArray[np.float64]) -> tuple[NDArray[np.float64], float, float]:
    """Starts for a fit of the lifetime, and its lower and upper bounds."""
    longest = math.log(max(delays_ns.max(), 10.0))
    return longest + np.arange(-6.0, 3)[:, None], longest - 9, longest + 4


def fit_decay(
    delays_ns: NDArray[np.float64],
    y: NDArray[np.float64],
    sigma: NDArray[np.float64],
    powers: tuple[float, float],
) -> tuple[Fit, Fit]:
    """Of a contrast: an exponential, and one that is stretched by a power in that range."""

    def basis(log_lifetime: float, power: float = 1.0) -> list[NDArray[np.float64]]:
        return [models.decay(delays_ns / math.exp(log_lifetime), power)]

    starts, lower, upper = search_limits(delays_ns)
    plain = fit_separable(basis, y, starts, sigma=sigma, lower=[lower], upper=[upper])
    start, (least, most) = [*plain.parameters, 1.0], powers
    return plain, fit_separable(
        basis, y, start, sigma=sigma, lower=[lower, least], upper=[upper, most]
    )


def better_window(
    context: Context,
    window: Window,
    delays_ns: NDArray[np.float64],
    found: Estimate,
    rested: bool,
    is_shared: bool = False,
) -> Window | None:
    """None if the sweep saw the signal fall through 1/e, and did not just extrapolate to it."""
    if is_shared or window.wide or settings.has_fixed_sweep(context):
        x, least_reach = delays_ns / math.exp(found.value), _LEAST_REACH if is_shared else 1.0
        placed = x.min() < 0.5 and x.max() > least_reach and ((x > 0.3) & (x < 2)).any()
    else:
        placed = abs(found.value - window.guess) < _MOST_MISPLACEMENT
    if placed and rested:
        return None
    guess = min(max(found.value, window.guess - _MOST_STEP), window.guess + _MOST_STEP)
    return Window(guess, wide=guess != found.value or found.error > 0.25)


def lifetime_aim(budget: ShotBudget, usual_scatter: float) -> Aim:
    return Aim(ALLOWED_ERROR / budget.precision, _LIMIT, usual_scatter)


def measure_lifetime(
    name: str, probe: Probe, first: Window, budget: ShotBudget, usual_scatter: float
) -> Rounds:
    aim = lifetime_aim(budget, usual_scatter)
    finding, found = yield from refine(probe, first, budget, lambda _: aim, rough_text)
    if found is None:
        return finding
    values, scatter = {name: in_us(found)}, found.scatter
    reason = "The signal falls to 1/e in {:.3g} ± {:.2g} us.".format(*values[name])
    if scatter.value:
        reason += (
            f" That is the mean of {len(found.rounds)} jobs, which scatter by {scatter.value:.0%}."
        )
    if name == "t1" and len(found.rounds) > 1:
        values["t1_scatter"] = scatter
    return replace(finding, reason=reason, values=values, metrics={"scatter": scatter.value})
