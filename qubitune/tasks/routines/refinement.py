"""The rounds of a decay measurement: find its scale, then measure there until it is precise."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Finding, Trace

# A round this many times less precise than wanted says too little to place the next one.
_MOST_EXCESS = 10.0
# A wide sweep holds about this share of the information of a well-placed one.
_WIDE_YIELD = 0.6
_MOST_MISSES = 4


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


Probe = Callable[[Window], Generator[Program, Readings, RoundResult | Finding]]
Refined = Generator[Program, Readings, tuple[Finding, Estimate | None]]


def average(values: Sequence[Estimate]) -> Estimate:
    means, errors = np.transpose(values)
    weights = np.maximum(errors, 1e-12) ** -2
    return Estimate(float(weights @ means / weights.sum()), float(weights.sum() ** -0.5))


def agrees(kept: Sequence[Estimate], latest: Estimate) -> bool:
    if not kept:
        return False
    value, error = average(kept)
    return abs(latest.value - value) < MISFIT_SIGMAS * math.hypot(error, latest.error)


def pooled(kept: Sequence[Estimate], latest: Estimate) -> list[Estimate]:
    """The rounds to average. If the latest disagrees with the others, the qubit has changed."""
    return [*kept, latest] if agrees(kept, latest) else [latest]


def shortfall(kept: Sequence[Estimate], allowed_error: float) -> float:
    """How many rounds like the latest are still needed; zero if none."""
    have, wanted = average(kept).error ** -2, allowed_error**-2
    # A small top-up must neither fall just short again, nor be too faint to fit.
    return 0.0 if have >= wanted else max(1.03 * wanted - have, 0.08 * wanted) * kept[-1].error ** 2


def refine(
    probe: Probe, window: Window, budget: ShotBudget, allowed_error: Callable[[float], float]
) -> Refined:
    """Ends with a finding that has no values yet, and with the estimate if it is a SUCCESS."""
    kept, kept_rounds, misfits, misses = list[Estimate](), list[RoundResult](), 0, 0
    for _ in budget.rounds():
        seen = yield from probe(window)
        if isinstance(seen, Finding):
            return seen, None
        if agrees(kept, seen.value):
            seen = replace(seen, instead=None)
        too_noisy = Finding(
            "TOO_NOISY", "The decay is too faint to fit precisely.", r2=seen.r2, traces=seen.traces
        )
        if seen.strength < SIGNAL_SIGMAS and not kept:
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
            window, kept, misses = seen.instead, [], misses + 1
            goes_on = misses < _MOST_MISSES
            budget.start_over()
        elif seen.misfit > MISFIT_SIGMAS:
            reason = f"The data misses a smooth decay by {seen.misfit:.0f} sigma."
            ending, misfits = (
                replace(too_noisy, status="NON_EXPONENTIAL", reason=reason),
                misfits + 1,
            )
            kept, goes_on = [], misfits < 2
        elif seen.instead or seen.value.error > _MOST_EXCESS * allowed_error(seen.value.value):
            ending, goes_on = too_noisy, budget.add_shots(2)
        else:
            kept = pooled(kept, seen.value)
            kept_rounds, best = [*kept_rounds, seen][-len(kept) :], average(kept)
            times = shortfall(kept, allowed_error(best.value) / budget.precision)
            if not times:
                traces = tuple(
                    replace(trace, label=f"{trace.label}, round {number}")
                    for number, each in enumerate(kept_rounds, 1)
                    for trace in each.traces
                )
                r2 = min(kept_rounds, key=lambda each: each.value.error).r2
                return Finding(SUCCESS, "", r2=r2, traces=traces), best
            ending = too_noisy
            goes_on = budget.top_up(times * (_WIDE_YIELD if window.wide else 1.0))
            window = Window(best.value, wide=False)
        if not goes_on:
            break
    return ending, None
