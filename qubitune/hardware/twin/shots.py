"""Plays a program's shots in their order, each from what the one before has left."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Measure, Program, Readings, Repeat, Step, Sweep, walk
from qubitune.hardware.twin.evolution import level_transfer
from qubitune.hardware.twin.readout import Readout, Response, Signal
from qubitune.hardware.twin.transmon import Array, Transmon


class _Leg(NamedTuple):
    """The steps up to one measurement, which leaves no coherence for the next leg."""

    pulses: Array
    response: Response


def play(
    program: Program, transmon: Transmon, readout: Readout, rng: np.random.Generator, in_order: bool
) -> Readings:
    """Unless `in_order`, each point has all its shots before the next has any."""
    by_sweep = [list(_legs(sweep, transmon, readout)) for sweep in program.flat.sweeps]
    cycles = []
    for legs in by_sweep:
        cycle = transmon.relaxation(program.rest_ns)
        for pulses, response in reversed(legs):
            cycle = cycle @ response.level_transfer() @ pulses
        cycles.append(cycle)
    starts_of = mean_starts if in_order else _mean_starts_alone
    starts = starts_of(np.concatenate(cycles), program.shots, transmon.thermal_state)
    own_starts = np.split(starts, np.cumsum([len(cycle) for cycle in cycles])[:-1])
    return tuple(_sample(*each, program, rng) for each in zip(by_sweep, own_starts, strict=True))


def _legs(sweep: Sweep, transmon: Transmon, readout: Readout) -> Iterator[_Leg]:
    steps, zeros = list[Step](), np.zeros(sweep.points)
    for step in _with_measurements_unrolled(sweep.all_steps):
        if not isinstance(step, Measure):
            steps.append(step)
            continue
        tone = zeros + step.frequency_ghz, zeros + step.amplitude
        pulses = level_transfer(transmon, tuple(steps), len(zeros))
        yield _Leg(pulses, readout.respond(*tone, step.duration_ns))
        steps = []


def _with_measurements_unrolled(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Repeat) and any(isinstance(s, Measure) for s in walk(step.steps)):
            yield from list(_with_measurements_unrolled(step.steps)) * int(step.count)
        else:
            yield step


def _sample(legs: list[_Leg], starts: Array, program: Program, rng: np.random.Generator) -> Signal:
    if len(legs) == 1:
        populations = (legs[0].pulses @ starts)[..., 0]
        return legs[0].response.sample(populations, program.shots, program.single_shot, rng)
    # Each shot goes on from the level in which its last measurement left it.
    levels, readings = starts.mT, []
    for pulses, response in legs:
        iq, ends = response.single_shots(levels @ pulses.mT, program.shots, rng)
        levels = np.eye(3)[ends]
        readings.append(iq if program.single_shot else iq.mean(axis=1))
    return np.stack(readings, axis=1)


def mean_starts(cycles: Array, shots: int, at_rest: Array) -> Array:
    """`(points, 3, 1)`: the levels that each point starts from, left over from the one before."""
    so_far, span = cycles.copy(), 1
    while span < len(so_far):
        so_far[span:] = so_far[span:] @ so_far[:-span]
        span *= 2
    first = _mean_starts_alone(so_far[-1:], shots, at_rest)
    return np.concatenate([first, so_far[:-1] @ first])


def _mean_starts_alone(cycles: Array, shots: int, at_rest: Array) -> Array:
    """The same for cycles that each follow only themselves."""
    # The powers of this block matrix sum the powers of a cycle.
    summing = np.tile(np.eye(6) + np.eye(6, k=3), (len(cycles), 1, 1))
    summing[:, :3, :3] = cycles
    return np.asarray(np.linalg.matrix_power(summing, shots)[:, :3, 3:] @ at_rest[:, None] / shots)
