"""The rounds of a decay measurement: find its scale, then measure there until it is precise."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS
from qubitune.tasks.routines.scatter import Aim, Pool
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Finding, Trace

# A round this many times less precise than wanted says too little to place the next one.
_MOST_EXCESS = 10.0
# A wide sweep holds about this share of the information of a well-placed one.
_WIDE_YIELD = 0.6
_MOST_MISSES = 4
# Of the shots, among shared rounds that average a scatter. One round's error is often widened by
# chance, and a long round would hold up every qubit that it is joined with.
_MOST_SHARED_GROWTH = 1.4


class Window(NamedTuple):
    """Where a round should look."""

    guess: float
    wide: bool
    """True while the guess is in doubt."""


@dataclass(frozen=True)
class RoundResult:
    """What one round shows."""

    value: Estimate
    """On a scale where its errors are Gaussian, such as the logarithm of a lifetime."""
    strength: float
    misfit: float
    r2: float
    traces: tuple[Trace, ...]
    instead: Window | None = None
    """Given if the window or the rest was too far off to trust the value."""
    is_shared: bool = False
    """Its sweep is the one for many qubits, which a better guess would not change."""


Probe = Callable[[Window], Generator[Program, Readings, RoundResult | Finding]]
Refined = Generator[Program, Readings, tuple[Finding, Pool | None]]


def refine(
    probe: Probe,
    window: Window,
    budget: ShotBudget,
    aim: Callable[[float], Aim],
    text: Callable[[Estimate], str],
) -> Refined:
    """Ends with a finding that has no values yet, and with the rounds if it is a SUCCESS.

    `text` words a value that is too rough to give.
    """
    kept = nothing = Pool(aim(window.guess))
    kept_rounds, misfits, misses = list[RoundResult](), 0, 0
    for _ in budget.rounds():
        seen = yield from probe(window)
        if isinstance(seen, Finding):
            return seen, None
        if not kept.rounds:
            kept = Pool(aim(seen.value.value))
        if kept.admits(seen.value):
            seen = replace(seen, instead=None)
        too_noisy = Finding(
            "TOO_NOISY", "The decay is too faint to fit precisely.", r2=seen.r2, traces=seen.traces
        )
        if seen.strength < SIGNAL_SIGMAS and not kept.rounds:
            ending = replace(
                too_noisy,
                status="NO_SIGNAL",
                reason="The pulses leave no mark on the readout.",
                reliability=FitReliability.NO_FIT,
            )
            window, goes_on = window._replace(wide=True), budget.retry_with_longer_rest()
        elif seen.instead and seen.strength >= SIGNAL_SIGMAS:
            reason = "The decay lies outside the sweep, or the qubit does not relax between shots."
            ending = replace(too_noisy, status="OUT_OF_WINDOW", reason=reason)
            window, kept, misses = seen.instead, nothing, misses + 1
            goes_on = misses < _MOST_MISSES
            budget.start_over()
        elif seen.misfit > MISFIT_SIGMAS:
            reason = f"The data misses a smooth decay by {seen.misfit:.0f} sigma."
            ending, misfits = (
                replace(too_noisy, status="NON_EXPONENTIAL", reason=reason),
                misfits + (not budget.rest_again()),
            )
            kept, goes_on = nothing, misfits < 2
        elif seen.instead or seen.value.error > _MOST_EXCESS * budget.precision * kept.aim.error:
            ending, goes_on = (
                _rough(too_noisy, seen.value, kept.aim, budget, text),
                budget.add_shots(2),
            )
        else:
            kept = kept.adding(seen.value)
            kept = replace(kept, aim=aim(kept.mean.value))
            is_wide = window.wide and not seen.is_shared
            kept_rounds = [] if is_wide else [*kept_rounds, seen][-len(kept.rounds) :]
            if kept.is_settled:
                return _together(kept_rounds or [seen]), kept
            ending = _rough(too_noisy, kept.mean, kept.aim, budget, text)
            if kept.scatter.value or (budget.is_fixed and kept.mean.error <= kept.aim.error):
                reason = "The decay changes from job to job, by more than these rounds can average."
                reason += f" It is about {text(kept.mean)}.{budget.advice(math.inf)}"
                ending = replace(too_noisy, reason=reason)
            if len(kept.rounds) > 1:
                budget.keep_round()
            times = kept.shortfall * (_WIDE_YIELD if is_wide else 1.0)
            if seen.is_shared and kept.round_error:
                times = min(times, _MOST_SHARED_GROWTH)
            goes_on = not kept.is_hopeless and budget.top_up(times)
            window = Window(kept.mean.value, wide=False)
        if not goes_on:
            break
    return ending, None


def _rough(
    ending: Finding, value: Estimate, aim: Aim, budget: ShotBudget, text: Callable[[Estimate], str]
) -> Finding:
    # One round of fixed shots cannot average a scatter.
    times = math.inf if aim.usual_scatter else (value.error / aim.error) ** 2
    return replace(
        ending, reason=f"The fit is too rough to keep: {text(value)}.{budget.advice(times)}"
    )


def _averaged(copies: tuple[Trace, ...], weights: list[float]) -> Trace:
    x, y, fit = np.average(np.array([(t.x, t.y, t.fit) for t in copies]), 0, weights)
    errors = np.array([t.sigma for t in copies]).T * weights / sum(weights)
    curves = [t.model for t in copies if t.model]
    return replace(
        copies[0],
        x=x,
        y=y,
        fit=fit,
        sigma=np.hypot.reduce(errors, axis=1),
        model=lambda at: np.average([curve(at) for curve in curves], 0, weights),
    )


def _together(rounds: list[RoundResult]) -> Finding:
    """Rounds of one layout are shown, and their R² is taken, as the one sweep that they make."""
    sizes = [[len(trace.x) for trace in each.traces] for each in rounds]
    alike = [each for each, size in zip(rounds, sizes, strict=True) if size == sizes[-1]]
    weights = [max(each.value.error, 1e-12) ** -2 for each in alike]
    traces = [_averaged(copies, weights) for copies in zip(*(r.traces for r in alike), strict=True)]
    y, fit = np.hstack([np.array((trace.y, trace.fit)) for trace in traces])
    r2 = r_squared(y, np.ones(len(y)), float(np.sum((y - fit) ** 2)))
    return Finding(SUCCESS, "", r2=max(r2, *(each.r2 for each in alike)), traces=tuple(traces))
