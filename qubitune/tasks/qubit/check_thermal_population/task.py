"""Counts how often a resting qubit is found excited.

Sequence: single shots of a long, gentle readout: a few with and without a flip, then many at rest.
Model: two Gaussian clouds of one width, and the shots that jump between them (`clouds.py`).
Accepted if: the model fits, and the share is known to 0.33 points. If not, the task gives no value
    and still succeeds, since nothing else depends on it.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Measure, Program, Repeat, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, TaskSpec
from qubitune.tasks.qubit.check_thermal_population.clouds import Round, fit_clouds
from qubitune.tasks.routines.noise import MISFIT_SIGMAS
from qubitune.tasks.routines.settings import ANY_FREQUENCY, READOUT_INPUTS, readout
from qubitune.tasks.routines.shots import NOISE_RISE, square_pi
from qubitune.tasks.task import Clouds, Context, Estimate, Finding, Rounds, Task

# The best readout excites a few per cent of shots, which would pass for heat. That falls steeply
# with its amplitude, and a longer pulse wins the signal back. It must stay short beside T1.
_GENTLE_SHARE, _STEEPNESS = 0.5, 6.0
_LONGEST_NS, _LONGEST_LIFETIMES = 6200.0, 0.1
# What a reading excites has then all but gone, and successive shots are nearly independent.
_REST_LIFETIMES, _LEAST_REST_NS = 2.0, 10e3
_FIRST_SHOTS, _MOST_SHOTS, _SHOTS_PER_PAIR = 5000, 100_000, 12
# One sigma. It keeps the population within 1.5 points at 4.5 sigma.
_TARGET_ERROR, _LIMIT = 0.0033, 0.015
# For what even this readout excites.
_MODEL_ERROR = 0.001
_MOST_ROUNDS, _MOST_SECONDS = 4, 12.0
# A rough error is itself rough, so the task gives up early only on this many times its time.
_HOPELESS = 2.0


def measure(context: Context) -> Rounds:
    t1_ns = 1e3 * context.inputs["t1"]
    reading = _gentle(readout(context), t1_ns)
    rest_ns = round(max(_REST_LIFETIMES * t1_ns, _LEAST_REST_NS), -2)
    # The resting shots have a job of their own, so that none follows a flip, in any order of shots.
    resting = Program((Sweep((), reading),), 1, rest_ns, single_shot=True)
    pair = replace(
        resting, sweeps=(Sweep((Repeat((square_pi(context),), np.arange(2)),), reading),)
    )
    rounds, shots, seconds = list[Round](), _FIRST_SHOTS, 0.0
    finding = Finding(SUCCESS, "Not measured: the qubit takes too long to relax.")
    for _ in range(_MOST_ROUNDS):
        jobs = replace(pair, shots=shots // _SHOTS_PER_PAIR), replace(resting, shots=shots)
        seconds += sum(map(context.seconds_of, jobs))
        if seconds > _MOST_SECONDS + 2 * _MOST_ROUNDS * context.capabilities.load_seconds:
            break
        (both,) = yield jobs[0]
        (rested,) = yield jobs[1]
        rounds.append(Round(both, rested[0]))
        shown = (Clouds("Single shots", {"At rest": rested[0], "After a flip": both[1]}),)
        quietest = min(min(each.noises) for each in rounds)
        if not (quiet := [each for each in rounds if max(each.noises) < NOISE_RISE * quietest]):
            finding = Finding(
                SUCCESS, "Not measured: the readout's noise keeps changing.", traces=shown
            )
            continue
        if not (found := fit_clouds(quiet, reading.duration_ns / t1_ns)):
            finding = Finding(
                SUCCESS, "Not measured: a flip barely changes the single shots.", traces=shown
            )
            if len(rounds) > 1:
                break
            continue
        finding = Finding(SUCCESS, "", r2=found.r2, traces=found.traces)
        if found.misfit > MISFIT_SIGMAS:
            return replace(finding, reason="Not measured: the resting shots are not two clouds.")
        taken = sum(len(each.rested) for each in quiet)
        error = counting_error(found.share, taken, rest_ns / t1_ns)
        share = Estimate(found.share.value, math.hypot(error, _MODEL_ERROR))
        seen = f"{share.value:.1%} ± {share.error:.1%} of resting shots find the qubit excited"
        if share.error <= _TARGET_ERROR:
            return replace(finding, reason=f"{seen}.", values={"thermal_population": share})
        finding = replace(finding, reason=f"Too rough to store: {seen}.")
        times = 1.15 * error**2 / (_TARGET_ERROR**2 - _MODEL_ERROR**2) - 1
        if taken * times * rest_ns / 1e9 > _HOPELESS * _MOST_SECONDS:
            break
        wanted = taken * min(times, 4.0)
        shots = round(min(max(wanted, _FIRST_SHOTS / 2), _MOST_SHOTS))
    return finding


def counting_error(fitted: Estimate, shots: int, rest_lifetimes: float) -> float:
    """The fit takes shots as independent, but a state may outlast the rest. And a count that is low
    by chance seems precise, so the error is that of a share halfway to being wrong."""
    kept, feared = math.exp(-rest_lifetimes), fitted.value + _LIMIT / 2
    variance = feared * (1 - feared) * (1 + kept) / (1 - kept)
    return math.sqrt(fitted.error**2 + (variance - fitted.value * (1 - fitted.value)) / shots)


def _gentle(usual: Measure, t1_ns: float) -> Measure:
    """A whole number of the usual pulse's lengths, which every backend can play."""
    times = max(min(_LONGEST_NS, _LONGEST_LIFETIMES * t1_ns) // usual.duration_ns, 1)
    amplitude = usual.amplitude * _GENTLE_SHARE / times ** (1 / _STEEPNESS)
    return replace(usual, amplitude=amplitude, duration_ns=times * usual.duration_ns)


TASK = Task(
    TaskSpec(
        name="CheckThermalPopulation",
        inputs=(
            ANY_FREQUENCY,
            Input(parameter=p.CONTROL_AMPLITUDE),
            Input(parameter=p.T1),
            *READOUT_INPUTS,
        ),
        outputs=(Output(parameter=p.THERMAL_POPULATION, optional=True),),
        run_parameters=(READOUT_DURATION,),
        typical_chip_seconds=1.2,
        typical_rounds=2,
        max_chip_seconds=240,
    ),
    measure,
)
