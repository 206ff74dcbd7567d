"""Plays a program's shots in their order, each from what the one before has left."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import (
    Bias,
    Measure,
    Port,
    Program,
    Readings,
    Repeat,
    Step,
    Sweep,
    channels_of,
    walk,
)
from qubitune.hardware.twin.evolution import Ending, level_transfer
from qubitune.hardware.twin.flux.biases import by_bias
from qubitune.hardware.twin.flux.pulsed import pulsed_transfer
from qubitune.hardware.twin.flux.wiring import Biases
from qubitune.hardware.twin.readout import Company, Readout, Response, Signal, joined
from qubitune.hardware.twin.transmon import Array, Transmon


class Leg(NamedTuple):
    """The steps up to one measurement, which leaves no coherence for the next leg."""

    pulses: Array
    response: Response


class Beside(NamedTuple):
    """What the other qubits of an aligned program do at each point."""

    ending: Ending | None = None
    company: Company | None = None

    def part(self, points: slice) -> "Beside":
        ending, company = self
        return Beside(ending and ending.part(points), company and company.part(points))


ALONE = Beside()


def play(
    program: Program,
    target: str,
    qubit_at: Callable[[Biases], tuple[Transmon, Readout]],
    rng: np.random.Generator,
    in_order: bool,
    beside: Beside = ALONE,
) -> Readings:
    """`qubit_at` gives the qubit with the levels of some `Bias` steps."""
    transmon, _ = stated = qubit_at({})

    @cache  # Sweeps often share one readout.
    def respond(readout: Readout, step: Measure) -> Response:
        tone = np.broadcast_arrays(np.atleast_1d(step.frequency_ghz), step.amplitude)
        return readout.respond(tone[0], tone[1], step.duration_ns)

    def legs(beside: Beside, sweep: Sweep, biases: Biases) -> Iterator[Leg]:
        transmon, readout = qubit_at(biases) if biases else stated
        return _legs(sweep, target, transmon, partial(respond, readout), beside)

    by_sweep, first = [], 0
    for sweep in program.flat.sweeps:
        own = beside.part(slice(first, first := first + sweep.points))
        by_sweep.append(legs_at_each_bias(sweep, target, partial(legs, own)))
    rest = transmon.relaxation(program.rest_ns)
    if in_order and program.single_shot:
        return _play_each_shot(program, by_sweep, rest, transmon.thermal_state, rng)
    return play_legs(program, by_sweep, rest, transmon.thermal_state, rng, in_order)


def legs_at_each_bias(
    sweep: Sweep, target: str, legs: Callable[[Sweep, Biases], Iterable[Leg]]
) -> list[Leg]:
    """The points that share a bias share a qubit, and are played together."""
    if not any(isinstance(step, Bias) for step in sweep.steps):
        return list(legs(sweep, {}))
    groups = list(by_bias(sweep, target))
    order = np.argsort(np.concatenate([points for points, _ in groups]))
    parts = (legs(sweep.part(points), biases) for points, biases in groups)
    return [
        Leg(
            np.concatenate([each.pulses for each in same])[order],
            same[0].response._replace(
                centres=np.concatenate([each.response.centres for each in same])[order],
                chances=np.concatenate([each.response.chances for each in same])[order],
            ),
        )
        for same in zip(*parts, strict=True)
    ]


def _play_each_shot(
    program: Program,
    by_sweep: list[list[Leg]],
    rest: Array,
    at_rest: Array,
    rng: np.random.Generator,
) -> Readings:
    """With the correlation between one shot's outcome and the next, which means do not show."""
    moves, order = [], list[int]()
    for first, *later in by_sweep:
        moves += [first.pulses @ rest, *(leg.pulses for leg in later)]
        places = np.arange(len(first.pulses) * (1 + len(later))).reshape(-1, len(first.pulses))
        order += (len(order) + places.T.ravel()).tolist()
    response = joined([leg.response for legs in by_sweep for leg in legs], np.array(order))
    shots = response.in_sequence(np.concatenate(moves)[order], at_rest, program.shots, rng)
    return program.by_sweep(shots)


def play_legs(
    program: Program,
    by_sweep: list[list[Leg]],
    rest: Array,
    at_rest: Array,
    rng: np.random.Generator,
    in_order: bool,
) -> Readings:
    """Unless `in_order`, each point has all its shots before the next has any."""
    cycles = []
    for legs in by_sweep:
        cycle = rest
        for pulses, response in reversed(legs):
            cycle = cycle @ response.level_transfer() @ pulses
        cycles.append(cycle)
    starts_of = mean_starts if in_order else _mean_starts_alone
    starts = starts_of(np.concatenate(cycles), program.shots, at_rest)
    own_starts = np.split(starts, np.cumsum([len(cycle) for cycle in cycles])[:-1])
    return tuple(_sample(*each, program, rng) for each in zip(by_sweep, own_starts, strict=True))


def _legs(
    sweep: Sweep,
    target: str,
    transmon: Transmon,
    respond: Callable[[Measure], Response],
    beside: Beside,
) -> Iterator[Leg]:
    steps, points = list[Step](), sweep.points
    for step in with_measurements_unrolled(sweep.all_steps):
        if not isinstance(step, Measure):
            steps.append(step)
            continue
        response = respond(step)
        centres = np.broadcast_to(response.centres, (points, response.centres.shape[1]))
        chances = np.broadcast_to(response.chances, (points, response.chances.shape[1]))
        played = tuple(each for each in steps if not isinstance(each, Bias))
        if any(channel.port is Port.FLUX for channel in channels_of(played)):
            pulses = pulsed_transfer(transmon, target, played, points)
        else:
            pulses = level_transfer(transmon, played, points, beside.ending)
        yield Leg(
            pulses, response._replace(centres=centres, chances=chances, company=beside.company)
        )
        steps = []


def with_measurements_unrolled(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Repeat) and any(isinstance(s, Measure) for s in walk(step.steps)):
            yield from list(with_measurements_unrolled(step.steps)) * int(step.count)
        else:
            yield step


def _sample(legs: list[Leg], starts: Array, program: Program, rng: np.random.Generator) -> Signal:
    if len(legs) == 1:
        populations = (legs[0].pulses @ starts)[..., 0]
        return legs[0].response.sample(populations, program.shots, program.single_shot, rng)
    # Each shot goes on from the level in which its last measurement left it.
    levels, readings = starts.mT, []
    for pulses, response in legs:
        iq, ends = response.single_shots(levels @ pulses.mT, program.shots, rng)
        levels = np.eye(len(pulses.T))[ends]
        iq = iq.reshape(len(iq), -1, program.shots)
        readings.append(iq if program.single_shot else iq.mean(axis=-1))
    return np.concatenate(readings, axis=1)


def mean_starts(cycles: Array, shots: int, at_rest: Array) -> Array:
    """`(points, levels, 1)`: what each point starts from, left over from the one before."""
    so_far, span = cycles.copy(), 1
    while span < len(so_far):
        so_far[span:] = so_far[span:] @ so_far[:-span]
        span *= 2
    first = _mean_starts_alone(so_far[-1:], shots, at_rest)
    return np.concatenate([first, so_far[:-1] @ first])


def _mean_starts_alone(cycles: Array, shots: int, at_rest: Array) -> Array:
    """The same for cycles that each follow only themselves."""
    # The powers of this block matrix sum the powers of a cycle.
    size = len(at_rest)
    summing = np.tile(np.eye(2 * size) + np.eye(2 * size, k=size), (len(cycles), 1, 1))
    summing[:, :size, :size] = cycles
    summed = np.linalg.matrix_power(summing, shots)[:, :size, size:]
    return np.asarray(summed @ at_rest[:, None] / shots)
