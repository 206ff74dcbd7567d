"""Measures how long the qubit stays excited.

Sequence: two π/2 pulses and a swept wait, among points that have no pulse.
Model: `exp(-t/T1)`, each point starting from what the one before left. `restless.py` has both for
    shots that do not rest.
Accepted if: the sweep sees the fall through 1/e, the decay does not bend, the pulses flip the
    qubit, and the mean T1 of enough jobs is known to 2.9 % (`routines/scatter.py`).
"""

import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Repeat, Step, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.analysis import Fit, Projection, evidence, fit_separable, models, project
from qubitune.tasks.qubit.check_t1.restless import restless_round
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.decays.refinement import RoundResult, Window
from qubitune.tasks.routines.noise import (
    SIGNAL_SIGMAS,
    ShotNoise,
    errors_of,
    point_variance,
    shot_noise,
)
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import RESTED_POPULATION

SPEC = TaskSpec(
    name="CheckT1",
    inputs=(*lifetime.HPI_INPUTS, settings.T1_HINT, settings.T2_ECHO_HINT),
    outputs=(Output(parameter=p.T1), Output(parameter=p.T1_SCATTER, optional=True)),
    run_parameters=lifetime.RUN_PARAMETERS,
    typical_chip_seconds=3.2,
    typical_rounds=8,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Delays in units of the guess. Points without a pulse stand in for the costly long delays.
_CLOSE = np.concatenate((np.zeros(6), [0.2, 0.4], np.linspace(0.65, 1.45, 24), [1.9, 2.6]))
_WIDE = np.concatenate((np.zeros(4), [0.02, 0.04, 0.07], np.geomspace(0.12, 3.5, 27)))
# The ground level is then known about as well as the decay needs.
_UNPULSED_SHARE = 0.42
# Beside a small flip, what the readout itself excites would bias the decay.
_MOST_LEFT_BY_FULL_TURN = 0.7
# Of the full swing. It takes a detuning of several MHz.
_MOST_TILT = 0.55
# Leaves a tenth of the excitation, which the model takes out.
_REST_LIFETIMES = 2.2
# An imperfect pulse or readout shrinks the signal, but not the randomness of a shot.
_USUAL_FLIP = 0.9
# With less rest than this, the result would lean on the model of what is left over.
_LEAST_REST_LIFETIMES = 1.6


def measure(context: Context) -> Rounds:
    first = lifetime.first_window(context, {"t1": 1.0, "t2_echo": 1.0})
    budget = ShotBudget(context, 32, _REST_LIFETIMES, sensitivity=Sensitivity.POPULATION)
    scatter = settings.scatter_to_rule_out(context, "t1_scatter", settings.USUAL_T1_SCATTER)
    half, reading = GatePulse.stored(context, "hpi"), settings.readout(context)

    def probe(window: Window) -> Generator[Program, Readings, RoundResult | Finding]:
        if window.guess != first.guess:
            budget.rest_for(lifetime.in_ns(window.guess))
        if budget.is_restless and (quick := (yield from restless_round(context, budget, window))):
            return quick
        delays_ns = lifetime.delays_for(context, window, _CLOSE, _WIDE)
        waits_ns, pulsed = _lay_out(delays_ns)
        steps = (Repeat((half.play(),), 2 * pulsed.astype(np.int64)), Wait(waits_ns))
        program = budget.program(Sweep(steps, reading), Sweep(_checks(half), reading))
        iq, checks = yield program

        signal = project(iq)
        fit, sigma, bend, budget.noise = _fit(signal, waits_ns, pulsed, program)
        found, (ground, swing) = Estimate(fit.parameters[0], errors_of(fit)[0]), fit.coefficients
        least_ns = _LEAST_REST_LIFETIMES * settings.rest_factor(context) * math.exp(found.value)
        rested = budget.rest_ns >= least_ns
        shown = np.flatnonzero(pulsed)[np.argsort(waits_ns[pulsed > 0], kind="stable")]
        population, curve = (np.array([signal.y, fit.curve])[:, shown] - ground) / (swing or 1.0)
        trace = Trace(
            "Relaxation",
            "delay (ns)",
            delays_ns,
            population,
            curve,
            y_label=RESTED_POPULATION,
            sigma=sigma[shown] / abs(swing or 1.0),
            model=lambda delay_ns: models.decay(delay_ns / math.exp(found.value)),
            corrected=True,
        )
        seen = RoundResult(
            value=found,
            strength=math.sqrt(fit.r2 / (1 - fit.r2 + 1e-9) * fit.dof),
            misfit=bend,
            r2=fit.r2,
            traces=(trace,),
            instead=lifetime.better_window(context, window, delays_ns, found, rested),
        )
        checked = (signal.apply(checks) - ground) / (swing or 1.0)
        if (fault := _pulse_fault(checked, population - curve)) and seen.strength >= SIGNAL_SIGMAS:
            traces = trace, _check_trace(checked, float(np.std(population - curve)))
            return Finding("POOR_PULSE", fault, r2=seen.r2, traces=traces)
        return seen

    return (yield from lifetime.measure_lifetime("t1", probe, first, budget, scatter))


def _checks(half: GatePulse) -> tuple[Step, ...]:
    """A full turn, then two points that read alike only if the drive is on resonance."""
    later = half.play(np.array([0, np.pi / 2, -np.pi / 2]))
    return half.play(), Repeat((later,), np.array([3, 1, 1]))


def _check_trace(checked: NDArray[np.float64], sigma: float) -> Trace:
    label, ideal = "Checks: a full turn, then half-way twice", np.array([0, 0.5, 0.5])
    places = np.arange(1.0, 4)
    return Trace(label, "check", places, checked, ideal, y_label="excited population", sigma=sigma)


def _pulse_fault(checks: NDArray[np.float64], residuals: NDArray[np.float64]) -> str | None:
    turned, one_way, other_way = checks
    noise = float(np.std(residuals))
    if turned - 3.5 * noise > _MOST_LEFT_BY_FULL_TURN:
        return "Two π/2 pulses barely flip the qubit: four leave it about as excited, or more."
    if abs(one_way - other_way) - 3.5 * math.sqrt(2) * noise > _MOST_TILT:
        return "The qubit is several MHz off the drive, so two π/2 pulses do not fully flip it."
    return None


def _lay_out(delays_ns: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each point's wait, and whether it has a pulse. `delays_ns` must rise.

    Early, late and unpulsed points are each spread evenly through the sweep. All then inherit the
    same residue, whose effect would otherwise depend on how well the pulse flips the qubit.
    """
    middle_ns = delays_ns[len(delays_ns) // 2]
    is_early = delays_ns < 0.15 * middle_ns
    # The unpulsed points wait too, or what the readout excites would lift the ground level.
    unpulsed_ns = np.full(round(_UNPULSED_SHARE * len(delays_ns)), middle_ns)
    kinds = (delays_ns[is_early], delays_ns[~is_early], unpulsed_ns)
    places = np.concatenate([(np.arange(len(kind)) + 0.5) / len(kind) for kind in kinds])
    order = np.argsort(places, kind="stable")
    return np.concatenate(kinds)[order], (order < len(delays_ns)).astype(float)


def _fit(
    signal: Projection,
    waits_ns: NDArray[np.float64],
    pulsed: NDArray[np.float64],
    program: Program,
) -> tuple[Fit, NDArray[np.float64], float, ShotNoise]:
    """An exponential's fit, each point's error, the sigmas of any bend, and the noise."""
    y, across = signal.y, signal.across

    def basis(log_t1: float, power: float = 1.0) -> list[NDArray[np.float64] | float]:
        t1_ns = math.exp(log_t1)
        kept, outlives_rest = (
            models.decay(waits_ns / t1_ns, power),
            math.exp(-program.rest_ns / t1_ns),
        )
        excited = np.zeros(len(y))
        # Each point starts from what the one before it left, so go round the sweep twice.
        level, flips, keeps = 0.0, pulsed.tolist(), kept.tolist()
        for index in [*range(len(y))] * 2:
            level = abs(flips[index] - level * outlives_rest) * keeps[index]
            excited[index] = level
        return [1.0, excited]

    starts, lower, upper = lifetime.search_limits(waits_ns)
    rough = fit_separable(basis, y, starts, lower=[lower], upper=[upper])
    swing, excited = rough.coefficients[1] / _USUAL_FLIP, rough.basis[1] * _USUAL_FLIP
    sigma = np.sqrt(point_variance(across, swing, excited, program.shots))
    fit = fit_separable(basis, y, rough.parameters, sigma=sigma, lower=[lower], upper=[upper])
    bent = fit_separable(
        basis, y, [*fit.parameters, 1], sigma=sigma, lower=[lower, 0.2], upper=[upper, 3]
    )
    return fit, sigma, evidence(fit, bent), shot_noise(across, rough.coefficients[1], program.shots)


TASK = naming_rounds(
    Task(SPEC, measure), "the sweep, repeated to place or average it, or with a longer rest"
)
