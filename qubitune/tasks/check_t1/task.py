"""Measures how long the qubit stays excited."""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Repeat, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks import lifetime, settings
from qubitune.tasks.analysis import Fit, fit_separable, project
from qubitune.tasks.decay import Aim, Look
from qubitune.tasks.effort import MAX_CHIP_SECONDS, Effort
from qubitune.tasks.noise import errors_of, misfit, point_variance
from qubitune.tasks.pulses import Pulse
from qubitune.tasks.task import Context, Estimate, Rounds, Task, Trace

SPEC = TaskSpec(
    name="CheckT1",
    inputs=(*lifetime.HPI_INPUTS, settings.T1_HINT, settings.T2_ECHO_HINT),
    outputs=(Output(parameter=p.T1),),
    run_parameters=lifetime.RUN_PARAMETERS,
    typical_chip_seconds=1.7,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Delays in units of the guess. Points without a pulse stand in for the costly long delays.
_CLOSE = np.concatenate((np.zeros(6), [0.2, 0.4], np.linspace(0.65, 1.45, 24), [1.9, 2.6]))
_WIDE = np.concatenate((np.zeros(4), [0.02, 0.04, 0.07], np.geomspace(0.12, 3.5, 27)))
_UNPULSED_SHARE = 0.35
_REST_LIFETIMES = 2.5
# With less rest than this, the result would lean on the model of what is left over.
_LEAST_REST_LIFETIMES = 1.8


def measure(context: Context) -> Rounds:
    first = lifetime.first_aim(context, {"t1": 1.0, "t2_echo": 1.0})
    effort = Effort(context, 32 if first.wide else 130, _REST_LIFETIMES)
    half = Pulse.stored(context, "hpi")

    def probe(aim: Aim) -> Generator[Program, Readings, Look]:
        if aim.guess != first.guess:
            effort.rest_for(lifetime.in_ns(aim.guess))
        delays_ns = lifetime.delays_for(context, aim, _CLOSE, _WIDE)
        # These wait too, or what the readout excites would lift the ground level.
        unpulsed_ns = np.full(
            round(_UNPULSED_SHARE * len(delays_ns)), np.sort(delays_ns)[len(delays_ns) // 2]
        )
        waits_ns = np.append(delays_ns, unpulsed_ns)
        pulsed = (np.arange(len(waits_ns)) < len(delays_ns)).astype(float)
        steps = (Repeat((half.play(),), 2 * pulsed.astype(np.int64)), Wait(waits_ns))
        (iq,) = yield effort.program(Sweep(steps, settings.readout(context)))

        fit, y = _fit(iq, waits_ns, pulsed, effort)
        found, (ground, swing) = Estimate(fit.parameters[0], errors_of(fit)[0]), fit.coefficients
        rested = effort.rest_ns >= _LEAST_REST_LIFETIMES * math.exp(found.value)
        population, curve = (np.array([y, fit.curve])[:, pulsed > 0] - ground) / (swing or 1.0)
        return Look(
            value=found,
            strength=math.sqrt(fit.r2 / (1 - fit.r2 + 1e-9) * fit.dof),
            misfit=misfit(fit),
            r2=fit.r2,
            traces=(Trace("Excited population", "delay (ns)", delays_ns, population, curve),),
            instead=lifetime.better_aim(context, aim, delays_ns, found, rested),
        )

    return (yield from lifetime.measure_lifetime("t1", probe, first, effort))


def _fit(
    iq: NDArray[np.complex128],
    waits_ns: NDArray[np.float64],
    pulsed: NDArray[np.float64],
    effort: Effort,
) -> tuple[Fit, NDArray[np.float64]]:
    y, across, _, _ = project(iq)

    def basis(log_t1: float) -> list[NDArray[np.float64] | float]:
        t1_ns = math.exp(log_t1)
        kept, outlives_rest = np.exp(-waits_ns / t1_ns), math.exp(-effort.rest_ns / t1_ns)
        excited = np.zeros(len(y))
        # Each point starts from what the one before it left, so go round the sweep twice.
        level, flips, keeps = 0.0, pulsed.tolist(), kept.tolist()
        for index in [*range(len(y))] * 2:
            level = abs(flips[index] - level * outlives_rest) * keeps[index]
            excited[index] = level
        return [1.0, excited]

    starts, lower, upper = lifetime.search_limits(waits_ns)
    rough = fit_separable(basis, y, starts, lower=[lower], upper=[upper])
    effort.note_noise(across, rough.coefficients[1])
    variance = point_variance(across, rough.coefficients[1], rough.basis[1], effort.shots)
    sigma = np.sqrt(variance)
    return fit_separable(basis, y, rough.parameters, sigma=sigma, lower=[lower], upper=[upper]), y


TASK = Task(SPEC, measure)
