"""Measures how long the qubit keeps its phase, once an echo has undone slow noise."""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks import lifetime, settings
from qubitune.tasks.analysis import Fit, evidence, fit_separable
from qubitune.tasks.contrast import both_ways, read_contrast
from qubitune.tasks.decay import Look, Plan
from qubitune.tasks.effort import MAX_CHIP_SECONDS, Effort
from qubitune.tasks.ladder import ladder_trace
from qubitune.tasks.noise import errors_of, misfit
from qubitune.tasks.pulses import Pulse
from qubitune.tasks.task import Context, Estimate, Rounds, Task

SPEC = TaskSpec(
    name="CheckT2Echo",
    inputs=(*lifetime.HPI_INPUTS, settings.T2_ECHO_HINT, settings.T1_HINT),
    outputs=(Output(parameter=p.T2_ECHO),),
    run_parameters=lifetime.RUN_PARAMETERS,
    typical_chip_seconds=2.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Delays in units of the guess. Neighbours are alike, so that what one leaves the next cancels.
_CLOSE = np.array([0.95, 1.1, 1.25, 1.6, 1.05, 0.9, 0.75, 0.3, 0, 0, 0.85])
_WIDE = np.array([0.55, 0.9, 1.3, 2.0, 1.1, 0.7, 0.4, 0.15, 0.04, 0, 0.25])
# Averaging over these axes of the echo pulse removes all that an imperfect one fails to refocus.
_ECHO_PHASES_RAD = np.pi / 2 * np.array([0, 2, 1, 3])


def measure(context: Context) -> Rounds:
    first = lifetime.first_plan(context, {"t2_echo": 1.0, "t1": 1.0})
    effort = Effort(context, 24 if first.wide else 150, rest_lifetimes=1.7)
    half = Pulse.stored(context, "hpi")

    def probe(plan: Plan) -> Generator[Program, Readings, Look]:
        halves_ns = settings.on_grid(lifetime.delays_for(context, plan, _CLOSE, _WIDE) / 2)
        setting, flip_rad = both_ways(4 * len(halves_ns))
        wait, echo_rad = Wait(halves_ns[setting // 4]), _ECHO_PHASES_RAD[setting % 4]
        echo, last = half.play(echo_rad), half.play(2 * echo_rad % (2 * np.pi) + flip_rad)
        sweep = Sweep((half.play(), wait, echo, echo, wait, last), settings.readout(context))
        data = read_contrast((yield effort.program(sweep)), effort.shots)

        y, sigma = data.y.reshape(-1, 4).mean(axis=1), np.hypot.reduce(data.sigma.reshape(-1, 4), 1)
        delays_ns, data = 2 * halves_ns, data._replace(y=y, sigma=sigma / 4)
        fit = _fit(delays_ns, data.y, data.sigma)
        t2_ns = math.exp(fit.parameters[0])
        return Look(
            value=Estimate(t2_ns, t2_ns * errors_of(fit)[0]),
            strength=float(np.linalg.norm(fit.curve / data.sigma)),
            misfit=misfit(fit),
            r2=fit.r2,
            traces=(ladder_trace("Echo", "delay (ns)", delays_ns, data, fit),),
            sound=not effort.allow_for(data.residue),
            in_window=lifetime.covers(context, plan, delays_ns, t2_ns),
        )

    return (yield from lifetime.measure_lifetime(context, "t2_echo", probe, first, effort))


def _fit(delays_ns: NDArray[np.float64], y: NDArray[np.float64], sigma: NDArray[np.float64]) -> Fit:
    """An exponential, or a stretched one if the data asks for it, as under flux noise."""

    def basis(log_t2: float, power: float = 1.0) -> list[NDArray[np.float64]]:
        return [np.exp(-((delays_ns / math.exp(log_t2)) ** power))]

    longest = math.log(max(delays_ns.max(), 10.0))
    starts, lower, upper = longest + np.arange(-6.0, 3)[:, None], longest - 9, longest + 4
    plain = fit_separable(basis, y, starts, sigma=sigma, lower=[lower], upper=[upper])
    stretched = fit_separable(
        basis, y, [*plain.parameters, 1.0], sigma=sigma, lower=[lower, 0.7], upper=[upper, 2.5]
    )
    return stretched if evidence(plain, stretched) > 3.5 else plain


TASK = Task(SPEC, measure)
