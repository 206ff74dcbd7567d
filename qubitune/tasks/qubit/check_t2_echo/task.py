"""Measures how long the qubit keeps its phase, once an echo has undone slow noise.

Sequence: π/2, half the wait, π about four axes, half the wait, and π/2 either way.
Model: `exp(-(t/T2)^n)`, with n = 1 unless the data asks for another.
Accepted if: the sweep sees the fall through 1/e, the model fits within the noise, and T2 is known
    to 2.9 %.
"""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.analysis import Fit, evidence, models
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.contrast import both_ways, measure_contrast
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.decays.refinement import RoundResult, Window
from qubitune.tasks.routines.ladder import contrast_trace
from qubitune.tasks.routines.noise import errors_of, misfit
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Rounds, Task

SPEC = TaskSpec(
    name="CheckT2Echo",
    inputs=(*lifetime.HPI_INPUTS, settings.T2_ECHO_HINT, settings.T1_HINT),
    outputs=(Output(parameter=p.T2_ECHO),),
    run_parameters=lifetime.RUN_PARAMETERS,
    typical_chip_seconds=2.0,
    typical_rounds=2.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Delays in units of the guess. Neighbours are alike, so that what one leaves the next cancels.
_CLOSE = np.array([0.9, 1.0, 1.1, 1.25, 1.05, 0.95, 0.8, 0.4, 0, 0, 0, 0.85])
_WIDE = np.array([0.65, 0.95, 1.4, 2.1, 1.15, 0.8, 0.4, 0.1, 0, 0, 0.5])
# Short-lived qubits have least contrast without rests, and the delays that serve them cost least.
_SHARED_NS = 1e3 * np.array([*[0] * 7, 6, 8, 10, 12, 14, 17, 20, 24, 29, 36, 48, 68, 100, 170])
# Without rests. A close or a shared sweep is then often the only round.
_FIRST_SHOTS, _SHARED_SHOTS = {True: 60, False: 240}, 300
# Averaging over these axes of the echo pulse removes all that an imperfect one fails to refocus.
_ECHO_PHASES_RAD = np.pi / 2 * np.array([0, 2, 1, 3])


def measure(context: Context) -> Rounds:
    first = lifetime.first_window(context, {"t2_echo": 1.0, "t1": 1.0})
    scatter = settings.scatter_from_t1(context)
    budget = ShotBudget(
        context,
        32 if first.wide or scatter else 200,
        rest_lifetimes=1.9,
        sensitivity=Sensitivity.ECHO,
    )
    if not scatter:
        budget.start_restless_with(_SHARED_SHOTS if context.may_join else _FIRST_SHOTS[first.wide])
    half = GatePulse.stored(context, "hpi")
    # A qubit that is known to scatter takes many rounds, long after its mates have ended theirs.
    may_share = context.may_join and not context.inputs.get("t1_scatter")

    def probe(window: Window) -> Generator[Program, Readings, RoundResult]:
        delays_ns = lifetime.delays_for(context, window, _CLOSE, _WIDE)
        if is_shared := may_share and budget.is_restless:
            delays_ns = lifetime.shared_delays(context, window, _SHARED_NS)
        halves_ns = context.on_grid(delays_ns / 2)
        setting, flip_rad = both_ways(4 * len(halves_ns))
        wait, echo_rad = Wait(halves_ns[setting // 4]), _ECHO_PHASES_RAD[setting % 4]
        echo, last = half.play(echo_rad), half.play(2 * echo_rad % (2 * np.pi) + flip_rad)
        sweep = Sweep((half.play(), wait, echo, echo, wait, last), settings.readout(context))
        data = yield from measure_contrast(budget, sweep)

        y, sigma = data.y.reshape(-1, 4).mean(axis=1), np.hypot.reduce(data.sigma.reshape(-1, 4), 1)
        delays_ns, data = 2 * halves_ns, data._replace(y=y, sigma=sigma / 4)
        fit = _fit(delays_ns, data.y, data.sigma)
        found = Estimate(fit.parameters[0], errors_of(fit)[0])
        rested = not budget.allow_for(data.residue)
        t2_ns, power = math.exp(found.value), fit.parameters[1:]
        trace = contrast_trace(
            "Echo", "delay (ns)", delays_ns, data, fit, lambda t: models.decay(t / t2_ns, *power)
        )
        return RoundResult(
            value=found,
            strength=float(np.linalg.norm(fit.curve / data.sigma)),
            misfit=misfit(fit),
            r2=fit.r2,
            traces=(trace,),
            instead=lifetime.better_window(context, window, delays_ns, found, rested, is_shared),
            is_shared=is_shared,
        )

    return (yield from lifetime.measure_lifetime("t2_echo", probe, first, budget, scatter))


def _fit(delays_ns: NDArray[np.float64], y: NDArray[np.float64], sigma: NDArray[np.float64]) -> Fit:
    """An exponential, or a stretched one if the data asks for it, as under flux noise."""
    plain, stretched = lifetime.fit_decay(delays_ns, y, sigma, powers=(0.7, 2.5))
    return stretched if evidence(plain, stretched) > 3.5 else plain


TASK = naming_rounds(
    Task(SPEC, measure), "the sweep, repeated to place or average it, or with a longer rest"
)
