"""Plays a coupling's program, and reads its two qubits together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Lookup, Measure, Program, Readings, Step, Sweep, channels_of
from qubitune.hardware.twin.flux.wiring import Biases
from qubitune.hardware.twin.pairs.evolution import level_transfer
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Scheduler
from qubitune.hardware.twin.readout import Readout, Response
from qubitune.hardware.twin.shots import (
    Leg,
    legs_at_each_bias,
    play_legs,
    with_measurements_unrolled,
)

# A list of more blocks than this is taken for random gates.
_MAX_ORDERED_BLOCKS = 64


def play_pair(
    program: Program,
    target: str,
    pair_at: Callable[[Biases], tuple[Pair, Mapping[str, Readout]]],
    rng: np.random.Generator,
    in_order: bool,
) -> Readings:
    """With the levels of some `Bias` steps, `pair_at` gives the pair and, in its order, the
    readout of each qubit."""
    pair, _ = stated = pair_at({})

    def legs(sweep: Sweep, biases: Biases) -> Iterator[Leg]:
        return _legs(sweep, *(pair_at(biases) if biases else stated))

    by_sweep = [legs_at_each_bias(sweep, target, legs) for sweep in program.flat.sweeps]
    rest = np.kron(*(transmon.relaxation(program.rest_ns) for transmon in pair.transmons))
    at_rest = np.kron(*(transmon.thermal_state for transmon in pair.transmons))
    return play_legs(program, by_sweep, np.asarray(rest), np.asarray(at_rest), rng, in_order)


def _legs(sweep: Sweep, pair: Pair, readouts: Mapping[str, Readout]) -> Iterator[Leg]:
    scheduler = Scheduler(list(readouts), channels_of(sweep.all_steps), sweep.points)
    for steps, measures in _up_to_each_readout(sweep):
        lists = [each for step in steps if isinstance(step, Lookup) for each in step.indices]
        is_random = max(map(len, lists), default=0) > _MAX_ORDERED_BLOCKS
        pulses = level_transfer(pair, scheduler.schedule(steps), is_random)
        scheduler.measure(measures)
        yield Leg(pulses, _respond(readouts, measures, sweep.points))


def _up_to_each_readout(sweep: Sweep) -> list[tuple[list[Step], list[Measure]]]:
    """Measurements of the two qubits that follow each other are one readout."""
    legs: list[tuple[list[Step], list[Measure]]] = [([], [])]
    for step in with_measurements_unrolled(sweep.all_steps):
        measured = [measure.channel for measure in legs[-1][1]]
        if measured and (not isinstance(step, Measure) or step.channel in measured):
            legs.append(([], []))
        if isinstance(step, Measure):
            legs[-1][1].append(step)
        else:
            legs[-1][0].append(step)
    return legs


def _respond(readouts: Mapping[str, Readout], measures: Sequence[Measure], points: int) -> Response:
    """A qubit that is not measured only relaxes meanwhile."""
    zeros, tones, noises = np.zeros(points), [], []
    longest_ns = max(measure.duration_ns for measure in measures)
    own = {q: each.respond(zeros, zeros, longest_ns) for q, each in readouts.items()}
    for measure in measures:
        qubit, tone = str(measure.channel.qubit), (measure.frequency_ghz, measure.amplitude)
        frequency_ghz, amplitude = (zeros + setting for setting in tone)
        (partner,) = (each.resonator for q, each in readouts.items() if q != qubit)
        readout, past_partner = readouts[qubit], np.ones((points, 3), dtype=complex)
        if partner in readout.others:
            readout = replace(readout, others=tuple(r for r in readout.others if r != partner))
            absorbed = partner.absorbed(measure.duration_ns)
            past_partner -= absorbed * partner.lineshape(frequency_ghz, amplitude)
        own[qubit] = readout.respond(frequency_ghz, amplitude, measure.duration_ns)
        first, second = (own[q].centres if q == qubit else past_partner for q in readouts)
        tones.append((first[:, :, None] * second[:, None]).reshape(points, 9))
        noises.append(own[qubit].noise)
    one, other = own.values()
    return Response(
        np.stack(tones, axis=-1) if len(tones) > 1 else tones[0],
        (one.chances[:, :, None] * other.chances[:, None]).reshape(points, -1),
        np.array(noises),
        np.add.outer(3 * one.starts, other.starts).ravel(),
        np.add.outer(3 * one.ends, other.ends).ravel(),
    )
