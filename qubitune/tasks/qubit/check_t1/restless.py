"""A round of T1 without rests.

A π/2 pulse and a reading leave the qubit in a known state, either one equally often. The next
reading follows a wait, with or without a flip before it. Only the lowest two levels feel the flip,
so the difference between those two is free of both the thermal state and leakage.
"""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Repeat, Sweep, Wait
from qubitune.tasks.analysis import evidence, models
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.contrast import Contrast, both_ways, restless_contrast, restless_order
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.decays.refinement import RoundResult, Window
from qubitune.tasks.routines.ladder import contrast_trace
from qubitune.tasks.routines.noise import errors_of
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.restless import correlations, gap_ns
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate

# Delays in units of the guess. A shot costs only its own wait, so the best are under one.
_CLOSE = np.array([0, 0, 0, 0, 0.25, 0.5, 0.6, 0.65, 0.7, 0.8, 0.95, 1.7])
_WIDE = np.array([0, 0, 0, 0.04, 0.12, 0.25, 0.4, 0.6, 0.85, 1.2, 1.8, 2.8])
_SHARED_NS = 1e3 * np.array([0, 0, 0, 0, 8, 12, 17, 24, 34, 50, 75, 130])
# They give a usual qubit a round that counts in full.
_FIRST_SHOTS, _SHARED_SHOTS = 150, 240
_HERALDS, _DECAYS = slice(0, None, 2), slice(1, None, 2)


def restless_round(
    context: Context, budget: ShotBudget, window: Window
) -> Generator[Program, Readings, RoundResult | None]:
    """None if the qubit must rest after all."""
    delays_ns = lifetime.delays_for(context, window, _CLOSE, _WIDE)
    if context.may_join:
        delays_ns = lifetime.shared_delays(context, window, _SHARED_NS)
    budget.start_restless_with(_SHARED_SHOTS if context.may_join else _FIRST_SHOTS)
    setting, flip_rad = both_ways(len(delays_ns))
    order = restless_order(budget, delays_ns[setting] + gap_ns(context))
    halves, waits_ns = np.ones(2 * len(order), np.int64), np.zeros(2 * len(order))
    halves[_DECAYS], waits_ns[_DECAYS] = 2 * (flip_rad[order] > 0), delays_ns[setting[order]]
    steps = Repeat((GatePulse.stored(context, "hpi").play(),), halves), Wait(waits_ns)
    if (iq := (yield from budget.play_restless(Sweep(steps, settings.readout(context))))) is None:
        return None
    seen = correlations(iq, even=_HERALDS).part(_DECAYS).part(np.argsort(order))
    if not (data := restless_contrast(seen)):
        budget.rest_again()
        return None
    # A point that is high by chance also seems precise, and would lift the start of the decay.
    data.sigma[delays_ns == 0] = math.sqrt(np.mean(data.sigma[delays_ns == 0] ** 2))
    budget.noise = data.noise
    return _judge(context, window, delays_ns, data)


def _judge(
    context: Context, window: Window, delays_ns: NDArray[np.float64], data: Contrast
) -> RoundResult:
    fit, bent = lifetime.fit_decay(delays_ns, data.y, data.sigma, powers=(0.2, 3))
    found = Estimate(fit.parameters[0], errors_of(fit)[0])
    t1_ns = math.exp(found.value)
    trace = contrast_trace(
        "Relaxation", "delay (ns)", delays_ns, data, fit, lambda t: models.decay(t / t1_ns)
    )
    return RoundResult(
        value=found,
        strength=float(np.linalg.norm(fit.curve / data.sigma)),
        misfit=evidence(fit, bent),
        r2=fit.r2,
        traces=(trace,),
        instead=lifetime.better_window(context, window, delays_ns, found, True, context.may_join),
        is_shared=context.may_join,
    )
