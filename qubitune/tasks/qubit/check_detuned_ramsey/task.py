"""Shows Ramsey fringes at a chosen detuning.

Sequence: π/2, a swept wait, and π/2, driven above the stored frequency and then as far below it.
    A few short delays show how many turns lie between two points.
Model: `exp(-(t/T2*)^n) · cos(2π · (qubit - drive) · t + phase)`, with one qubit for all three.
Accepted if: either sweep shows one clear frequency, and one place of the qubit fits all points far
    better than its mirror image and its aliases.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from qubitune.hardware.program import Play, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.analysis import (
    Analysis,
    FitStatus,
    Quantity,
    analyze,
    fit_separable,
    models,
    project,
)
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps import plain_sweeps
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import trace_of

SPEC = TaskSpec(
    name="CheckDetunedRamsey",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    # One job cannot show whether the frequency scatters from job to job.
    outputs=(Output(parameter=p.QUBIT_FREQUENCY, provisional=True),),
    run_parameters=(
        RunParameter(
            name="detuning",
            kind="float",
            description="How far to drive to each side of the stored frequency, GHz.",
            default=0.001,
            minimum=1e-5,
            maximum=0.02,
        ),
        settings.range_parameter(
            "time_range", "First and last delay, ns. Unless given, 8 periods.", 0.0, 1e6
        ),
        *plain_sweeps.usual_parameters(points=101, shots=100),
    ),
    typical_chip_seconds=8.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

_PERIODS = 8
# A 12.5 MHz pulse hardly moves a qubit that is further off.
_WIDEST_MHZ = 50.0
# The first is a fifth of the fastest period.
_SHORT_DELAYS, _SHORTEST_NS = 24, 4.0
# In chi-squared: five sigma.
_CLEAR_LEAD = 25.0


def measure(context: Context) -> Rounds:
    stored_ghz, detuning_ghz = (
        context.inputs["qubit_frequency"],
        settings.number(context, "detuning"),
    )
    assert detuning_ghz
    even_ns = plain_sweeps.even_sweep(context, "time_range", (0.0, _PERIODS / detuning_ghz))
    step_ns, least_ns = even_ns[1] - even_ns[0], max(context.capabilities.shortest_ns, _SHORTEST_NS)
    short_ns = even_ns[0] + np.geomspace(least_ns, max(2 * step_ns, 25 * least_ns), _SHORT_DELAYS)
    delays_ns = [context.on_grid(each) for each in (even_ns, even_ns, short_ns)]
    drives_mhz = 1e3 * detuning_ghz * np.array([1, -1, 1])
    amplitude = min(context.inputs["control_amplitude"], context.max_amplitude)
    sweeps = []
    for drive_mhz, waits_ns in zip(drives_mhz, delays_ns, strict=True):
        half = Play(stored_ghz + drive_mhz / 1e3, amplitude, float(context.on_grid(SQUARE_HPI_NS)))
        sweeps.append(Sweep((half, Wait(waits_ns), half), settings.readout(context)))
    readings = yield plain_sweeps.program(context, *sweeps)

    labels = [f"Driven {each:+g} MHz off" for each in drives_mhz[:2]] + ["The first delays, closer"]
    alone = [analyze("ramsey", delays_ns[side], readings[side]) for side in (0, 1)]
    clearest = int(np.argmin([each.error or np.inf for each in alone]))
    fringe = alone[clearest]
    if fringe.value is None or any(each.status is FitStatus.BEATING for each in alone):
        return _failure(alone, labels)

    def basis(
        drive: Array, at_ns: Array, qubit: float, rate: float, power: float
    ) -> list[ArrayLike]:
        """In MHz. Each side has its own phase and offset, since its pulses tilt differently."""
        at_us = at_ns / 1e3
        wave = models.fringe(2 * np.pi * (qubit - drive) * at_us, rate * at_us, power)
        return [
            side * part for side in (drive > 0, drive < 0) for part in (wave.real, wave.imag, 1.0)
        ]

    sizes = [len(each) for each in delays_ns]
    points = np.repeat(drives_mhz, sizes), np.concatenate(delays_ns)
    y = project(np.concatenate(readings)).y
    rate_mhz = 1e3 / even_ns[-1]
    if decay := fringe.quantities.get("decay_time"):
        rate_mhz = 1 / decay.value
    # Every place of the qubit that would give the clearest sweep its frequency.
    turns = np.arange(-(most := np.ceil(_WIDEST_MHZ * step_ns / 1e3)), most + 1)
    rates_mhz = np.add.outer([fringe.value, -fringe.value], turns * 1e3 / step_ns).ravel()
    places_mhz = drives_mhz[clearest] + rates_mhz
    misses = [
        fit_separable(lambda at=at: basis(*points, at, rate_mhz, 1), y).rss for at in places_mhz
    ]
    best, rival = np.argsort(misses)[:2]
    fit = fit_separable(
        lambda *shape: basis(*points, *shape),
        y,
        [places_mhz[best], rate_mhz, 1.2],
        lower=[-np.inf, 0.0, 0.7],
        upper=[np.inf, np.inf, 2.5],
    )

    def trace(sweep: int) -> Trace:
        def model(at_ns: Array) -> Array:
            parts = basis(np.full_like(at_ns, drives_mhz[sweep]), at_ns, *fit.parameters)
            return np.asarray(np.dot(fit.coefficients, np.array(parts)))

        x, seen = delays_ns[sweep], np.split(y, np.cumsum(sizes))[sweep]
        sigma = fit.variance**0.5
        return Trace(labels[sweep], "delay (ns)", x, seen, model(x), sigma=sigma, model=model)

    finding = Finding(SUCCESS, "", r2=fit.r2, traces=tuple(map(trace, range(3))))
    if misses[rival] - misses[best] < _CLEAR_LEAD * fit.variance:
        reason = "The qubit may be {:+.3f} or {:+.3f} MHz from the stored frequency."
        reason = reason.format(*places_mhz[[best, rival]])
        return replace(
            finding, status="UNCLEAR_FRINGES", reason=reason, reliability=FitReliability.UNRELIABLE
        )
    off = Quantity(fit.parameters[0], fit.errors[0], "MHz")
    reason = f"The qubit is {'+' * (off.value > 0)}{off} from the stored frequency."
    if decay and decay.accepted:
        reason += f" The fringes fall to 1/e in {decay}."
    values = {"qubit_frequency": Estimate(stored_ghz + off.value / 1e3, off.error / 1e3)}
    return replace(finding, reason=reason, values=values)


def _failure(alone: list[Analysis], labels: list[str]) -> Finding:
    telling = max(alone, key=lambda each: (each.status is FitStatus.BEATING, each.r2))
    statuses = {FitStatus.NO_SIGNAL: "NO_FRINGES", FitStatus.BEATING: "BEATING_PATTERN"}
    return Finding(
        statuses.get(telling.status, "UNCLEAR_FRINGES"),
        telling.reason,
        r2=telling.r2,
        reliability=telling.reliability,
        traces=tuple(trace_of(alone[side], labels[side], "delay (ns)") for side in (0, 1)),
    )


TASK = Task(SPEC, measure)
