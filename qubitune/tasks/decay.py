"""The rounds of a decay measurement: find its scale, then measure there until it is precise."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.tasks.effort import Effort
from qubitune.tasks.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS
from qubitune.tasks.task import Estimate, Finding, Trace

LIFETIME_ERROR = 0.029
"""One sigma, relative. It keeps a lifetime within 15 % at 4.8 sigma."""

_MOST_MISPLACEMENT = 1.8
_MOST_STEP = 8.0


@dataclass(frozen=True)
class Look:
    """What one round shows."""

    value: Estimate
    """A positive quantity. Looks are averaged in its logarithm."""
    strength: float
    misfit: float
    r2: float
    traces: tuple[Trace, ...]
    sound: bool = True
    """False if the value will do as the next guess, but may be biased."""
    in_window: bool = True


@dataclass(frozen=True)
class Plan:
    """What the next round should be."""

    guess: float
    wide: bool
    """True while the guess is in doubt."""


Probe = Callable[[Plan], Generator[Program, Readings, Look | Finding]]
Refined = Generator[Program, Readings, tuple[Finding, Estimate | None]]


def average(values: list[Estimate]) -> Estimate:
    logarithms = np.log([value for value, _ in values])
    weights = np.array([(value / max(error, 1e-9 * value)) ** 2 for value, error in values])
    mean = math.exp(weights @ logarithms / weights.sum())
    return Estimate(mean, mean / math.sqrt(weights.sum()))


def agree(a: Estimate, b: Estimate) -> bool:
    spread = math.hypot(a.error / a.value, b.error / b.value)
    return abs(math.log(a.value / b.value)) < MISFIT_SIGMAS * spread


def is_well_placed(found: float, guess: float) -> bool:
    return 1 / _MOST_MISPLACEMENT < found / guess < _MOST_MISPLACEMENT


def refine(
    probe: Probe,
    first: Plan,
    effort: Effort,
    allowed_error: Callable[[float], float],
    misfit_status: str = "NON_EXPONENTIAL",
) -> Refined:
    """Ends with a finding that has no values yet, and with the estimate if it is a SUCCESS."""
    plan, kept, misfits = first, list[Look](), 0
    ending = Finding("TOO_NOISY", "No round could be read.")
    for _ in effort.rounds():
        look = yield from probe(plan)
        if isinstance(look, Finding):
            return look, None
        ending = Finding("TOO_NOISY", "", r2=look.r2, traces=look.traces)
        if look.strength < SIGNAL_SIGMAS:
            reason = "The pulses leave no mark on the readout."
            ending = replace(ending, status="NO_SIGNAL", reason=reason)
            ending = replace(ending, reliability=FitReliability.NO_FIT)
            # A small top-up may be faint by itself.
            if kept and effort.add_shots(4):
                continue
            if not effort.be_patient():
                break
            plan = replace(plan, wide=True)
            continue
        if look.misfit > MISFIT_SIGMAS and look.sound:
            reason = f"The data misses a smooth decay by {look.misfit:.0f} sigma."
            ending = replace(ending, status=misfit_status, reason=reason)
            if (misfits := misfits + 1) == 2:
                break
            kept, plan = [], replace(plan, wide=True)
            continue

        if kept and not agree(look.value, average([earlier.value for earlier in kept])):
            kept = []
        relative_error = look.value.error / look.value.value
        if look.sound and look.in_window and relative_error < 0.3:
            kept.append(look)
        if not kept:
            guess = min(max(look.value.value, plan.guess / _MOST_STEP), plan.guess * _MOST_STEP)
            reason = "The decay lies outside the sweep, or the qubit does not relax between shots."
            ending = replace(ending, status="OUT_OF_WINDOW", reason=reason)
            if guess == look.value.value and relative_error >= 0.3 and not effort.add_shots(3):
                ending = replace(ending, status="TOO_NOISY", reason="The decay is lost in noise.")
                break
            plan = Plan(guess, wide=guess != look.value.value or relative_error >= 0.3)
            continue

        best = average([earlier.value for earlier in kept])
        allowed = allowed_error(best.value) / effort.precision
        richest = min(kept, key=lambda earlier: earlier.value.error / earlier.value.value)
        traces = tuple(trace for earlier in reversed(kept) for trace in earlier.traces)
        ending = replace(ending, r2=richest.r2, traces=traces)
        if best.error <= allowed:
            return replace(ending, status=SUCCESS), best
        ending = replace(
            ending, reason=f"The decay is known only to {best.error / best.value:.1%}."
        )
        missing = (best.value / allowed) ** 2 - (best.value / best.error) ** 2
        # The margin is on the whole, so that a small top-up does not fall just short again.
        missing += 0.04 * (best.value / allowed) ** 2
        times = missing * min(relative_error, 0.3) ** 2 * (_WIDE_YIELD if plan.wide else 1.0)
        if not effort.add_shots(times, margin=1.05):
            break
        plan = Plan(best.value, wide=False)
    return ending, None


_WIDE_YIELD = 0.55
"""A wide sweep has about this share of the information of a well-placed one."""
