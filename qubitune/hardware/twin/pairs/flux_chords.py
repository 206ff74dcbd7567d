"""The channel of a chord of flux pulses, with what earlier pulses have left on the lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qubitune.hardware.twin.flux.line import FINE_STEP_NS, SETTLED_NS
from qubitune.hardware.twin.flux.squid import FluxEffect
from qubitune.hardware.twin.pairs.pair import JUMPS, Pair
from qubitune.hardware.twin.pairs.schedule import Chord
from qubitune.hardware.twin.pairs.superoperators import (
    LEVELS,
    Operator,
    Single,
    generator,
    unitary_channel,
)
from qubitune.hardware.twin.transmon import TWO_PI, Array, exponential

# Decay and slow noise are averaged over the middles of pieces of 2 ns, many to a swing of 11.
_STEPS_PER_PIECE = 16
_PIECE_NS = _STEPS_PER_PIECE * FINE_STEP_NS
_CHORDS_PER_BATCH = 64


@dataclass(frozen=True, eq=False)
class FluxChannel:
    """It holds the pulse's falling edge, which in truth overlaps what comes next."""

    turn_rad: Array
    unitary: Operator
    decay: Single
    per_noise: Operator
    """The exponent for each qubit's detuning, and then for a sigma of each one's flux noise."""
    spread_rad: Array
    """At most, what that sigma turns each qubit by."""
    follows = np.zeros(2, dtype=int)
    harmonics = 1

    def terms(self, noise: Array, decays: bool) -> Single:
        """`(noise, 1, 90, 90)`. Without its last two columns, there is no flux noise."""
        exponents = np.tensordot(noise, self.per_noise[: noise.shape[1]], 1)
        channels = unitary_channel(self.unitary @ exponential(exponents))[:, None]
        return self.decay @ channels if decays else channels


def flux_channels(pair: Pair, chords: Sequence[Chord], held: Array) -> list[FluxChannel]:
    """`held` is `(chords, lines, 3)`: what each line's low-passes hold as the chord starts."""
    order, found = np.argsort([chord.duration_ns for chord in chords]), dict[int, FluxChannel]()
    for first in range(0, len(chords), _CHORDS_PER_BATCH):
        batch = order[first : first + _CHORDS_PER_BATCH]
        channels = _channels(pair, [chords[at] for at in batch], held[batch])
        found |= dict(zip(batch.tolist(), channels, strict=True))
    return [found[at] for at in range(len(chords))]


def _channels(pair: Pair, chords: Sequence[Chord], held: Array) -> Iterator[FluxChannel]:
    durations_ns = np.array([chord.duration_ns for chord in chords])
    pieces = np.ceil((durations_ns + SETTLED_NS) / _PIECE_NS - 1e-9).astype(int)
    edges_ns = np.arange(pieces.max() * _STEPS_PER_PIECE + 1) * FINE_STEP_NS
    within_ns = np.clip(durations_ns + SETTLED_NS - edges_ns[:-1, None], 0, FINE_STEP_NS)
    # Axes: the kind, the qubit, the step and the chord.
    moved = _moved(pair, chords, held, edges_ns) * within_ns
    frame_ghz = np.full(2, pair.frequencies_ghz.mean())
    idle = np.diag(pair.idle(frame_ghz)).real
    so_far = _unitaries(pair, idle, moved[0])
    by_piece = moved.reshape(4, 2, -1, _STEPS_PER_PIECE, len(chords)).sum(axis=3)

    for at, (duration_ns, count) in enumerate(zip(durations_ns, pieces, strict=True)):
        own, middles = FluxEffect(*by_piece[:, :, :count, at]), so_far[: 2 * count : 2, at]
        idle_ns = np.clip(duration_ns - _PIECE_NS * np.arange(count), 0, _PIECE_NS)
        back = np.exp(1j * idle * (count * _PIECE_NS - duration_ns))
        # What is weak is averaged in the frame that the pulse itself carries the state through.
        carried = _carried(middles)
        amounts = np.maximum(pair.jump_amounts(idle_ns, own.loss, own.dephasing), 0)
        jumps = carried * np.sqrt(amounts, dtype=np.float32)[..., None, None]
        numbers = carried[2::3].reshape(2, count, 81)
        weights = np.stack([[idle_ns, idle_ns], own.wander])[:, :, None]
        yield FluxChannel(
            TWO_PI * frame_ghz * duration_ns,
            back[:, None] * so_far[2 * count - 1, at],
            exponential(generator(0 * JUMPS[0], jumps)).astype(np.float32),
            -1j * (weights @ numbers).reshape(4, 9, 9),
            np.abs(own.wander).sum(axis=1),
        )


def _carried(unitaries: Operator) -> Operator:
    """`(jumps, unitaries, 9, 9)`: U† L U."""
    single = unitaries.astype(np.complex64)
    moved = JUMPS.astype(np.complex64).swapaxes(0, 1).reshape(-1, 9) @ single
    carried = single.conj().mT @ moved.reshape(len(single), 9, -1)
    return np.asarray(carried.reshape(len(single), 9, -1, 9).transpose(2, 0, 1, 3))


def _moved(pair: Pair, chords: Sequence[Chord], held: Array, edges_ns: Array) -> Array:
    levels = np.zeros((2, len(edges_ns) - 1, len(chords)))
    for at, chord in enumerate(chords):
        for tone in chord.tones:
            response = pair.transmons[tone.qubit].tunable.response
            own_ns, heights = response.samples_of_one(tone.shape, tone.duration_ns)
            areas_ns = np.append(0, np.cumsum(heights * np.diff(own_ns)))
            sent_ns = np.diff(np.interp(edges_ns - tone.start_ns, own_ns, areas_ns))
            levels[tone.qubit, :, at] += tone.amplitude * sent_ns / FINE_STEP_NS
    arrived, moved = np.zeros((2, *levels.shape)), np.zeros((4, *levels.shape))
    for line, transmon in enumerate(pair.transmons):
        if levels[line].any() or held[:, line].any():
            response = transmon.tunable.response
            arrived[:, line] = response.follow(levels[line], np.array(FINE_STEP_NS), held[:, line])
    for qubit, transmon in enumerate(pair.transmons):
        if transmon.squid:
            moved[:, qubit] = transmon.squid.moved(
                *np.tensordot(pair.fluxes[qubit], arrived, (0, 1))
            )
    return moved


def _unitaries(pair: Pair, idle: Array, turns_rad: Array) -> Operator:
    """`(halves, chords, 9, 9)`: up to the end of each half of a piece, between dressed states.

    The flux moves the bare qubits, so each step is split between those and their exchange.
    """
    states = pair.dressed_states
    bare = states * idle @ states.T
    exchange = exponential(np.asarray(-1j * FINE_STEP_NS * (bare - np.diag(np.diag(bare)))))
    angles_rad = np.tensordot(LEVELS, turns_rad, (0, 0)).swapaxes(0, 1)
    halves = np.exp(-0.5j * (angles_rad + FINE_STEP_NS * np.diag(bare)[:, None]))[..., None]
    now, so_far = np.repeat(states[:, None], turns_rad.shape[-1], axis=1).astype(complex), []
    for step, half in enumerate(halves, 1):
        now *= half
        now = (exchange @ now.reshape(9, -1)).reshape(now.shape)
        now *= half
        if step % (_STEPS_PER_PIECE // 2) == 0:
            so_far.append((states.T @ now.reshape(9, -1)).reshape(now.shape))
    return np.array(so_far).swapaxes(1, 2)
