"""Plays a schedule on a pair, for all its points and all values of the slow noise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qubitune.hardware.twin.pairs.chords import chord_channel, harmonics
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.quadrature import fewest_nodes
from qubitune.hardware.twin.pairs.schedule import Schedule, places_in_runs
from qubitune.hardware.twin.pairs.superoperators import (
    POPULATIONS,
    QUBIT_STATES,
    Single,
    matrix_of,
    phase_factors,
)
from qubitune.hardware.twin.transmon import TWO_PI, Array, Transmon

Rule = tuple[Array, Array]
"""Values of the slow noise, and their weights."""

_LEVEL_STATES = np.eye(90, dtype=np.float32)[POPULATIONS]
_LEAKED_STATES = [2, 5, 6, 7]
_NODES_PER_BATCH = 32
# Noise that an echo undoes still acts through the pulses' flaws, which this many values average.
_MAX_ECHOED_NODES = 4


def level_transfer(pair: Pair, schedule: Schedule, is_random: bool = False) -> Array:
    """`(points, 9, 9)`: the chance of ending in each state (row) from each state (column).

    Few shots start in level 2, so those see no slow noise, and one that starts in 22 stays there.
    """
    player = Player(pair, schedule)
    noise, weights = player.noise_nodes(is_random)
    starts = np.tile(_LEVEL_STATES[QUBIT_STATES], (len(noise) + 1, 1, 1))
    starts[-1] = _LEVEL_STATES[_LEAKED_STATES]
    ends = player.play(np.vstack([noise, [0, 0]]), starts)[..., POPULATIONS]
    transfer = np.tile(np.eye(9), (schedule.points, 1, 1))
    transfer[..., QUBIT_STATES] = np.einsum("pnji,n->pij", ends[:, :-1], weights)
    transfer[..., _LEAKED_STATES] = ends[:, -1].mT
    # Single precision loses a little each chord, which the shots of a job would compound.
    return np.asarray(transfer / transfer.sum(axis=1, keepdims=True))


class Player:
    """Takes the points' first chords, then their second ones, with equal chords in one product."""

    def __init__(self, pair: Pair, schedule: Schedule) -> None:
        self._pair, self._schedule = pair, schedule
        self._channels = [chord_channel(pair, chord) for chord in schedule.chords]
        _, _, point, chord, phases_rad = schedule
        follows = np.array([each.follows for each in self._channels], dtype=int).reshape(-1, 2)
        entering_rad = np.take_along_axis(phases_rad, follows[chord], axis=1)
        turns_rad = np.reshape([each.turn_rad for each in self._channels], (-1, 2))
        frames_rad = np.vstack([entering_rad - turns_rad[chord], [0, 0]])
        counts = np.bincount(point, minlength=schedule.points)
        place = places_in_runs(counts)
        before_rad = frames_rad[np.where(place, np.arange(len(place)) - 1, -1)]
        self._last_frames_rad = frames_rad[np.where(counts, counts.cumsum() - 1, -1)]

        rounds = place * len(self._channels) + chord
        order = np.argsort(rounds, kind="stable")
        self._edges = [*np.flatnonzero(np.diff(rounds[order], prepend=-1)).tolist(), len(order)]
        self._point, self._chord = point[order], chord[order].tolist()
        self._factors = phase_factors((before_rad - entering_rad)[order])[:, None, None]
        self._between_rad = np.diff(phases_rad)[order, 0]

    def play(self, noise: Array, starts: Single, decays: bool = True) -> Single:
        """`(points, noise, states, 90)`, in the laboratory's frame, from `(noise, states, 90)`."""
        starts = np.broadcast_to(starts, (len(noise), *starts.shape[-2:]))
        batches = (
            slice(at, at + _NODES_PER_BATCH) for at in range(0, len(noise), _NODES_PER_BATCH)
        )
        ends = np.concatenate([self._play(noise[at], starts[at], decays) for at in batches], axis=1)
        ends.view(np.complex64)[:] *= phase_factors(self._last_frames_rad)[:, None, None]
        return ends

    def _play(self, noise: Array, starts: Single, decays: bool) -> Single:
        terms = [channel.terms(noise, decays) for channel in self._channels]
        most = max((each.shape[1] for each in terms), default=1)
        shares = harmonics(self._between_rad, most).astype(np.float32)[:, None, :, None]
        states = np.repeat(starts[:, None], self._schedule.points, axis=1)
        factors = self._factors[:, 0]
        for first, last in pairwise(self._edges):
            points, channel = self._point[first:last], terms[self._chord[first]]
            own = states.take(points, axis=1)
            own.view(np.complex64)[:] *= factors[first:last]
            count = channel.shape[1]
            moved = own[..., None, :] * shares[first:last, :, :count] if count > 1 else own
            product = moved.reshape(len(noise), -1, 90 * count) @ channel.reshape(
                len(noise), -1, 90
            )
            states[:, points] = product.reshape(own.shape)
        return np.ascontiguousarray(states.swapaxes(0, 1))

    def noise_nodes(self, is_random: bool = False) -> tuple[Array, Array]:
        """Rows of the two qubits' detunings, and weights, that average the slow noise."""
        _, chords, point, chord, _ = self._schedule
        durations_ns = np.array([each.duration_ns for each in chords])
        longest_ns = float(np.bincount(point, durations_ns[chord], minlength=1).max())
        if is_random:
            return _under_random_gates(self._pair.transmons, longest_ns)
        full = [transmon.noise_nodes(longest_ns) for transmon in self._pair.transmons]
        rules = [fewest_nodes(*each, longest_ns, most=2) for each in full]
        if longest_ns:
            for at, memory_ns in enumerate(self._memories_ns(longest_ns)):
                echoed = fewest_nodes(*full[at], durations_ns.max(), most=_MAX_ECHOED_NODES)
                options = rules[at], echoed, fewest_nodes(*full[at], memory_ns)
                rules[at] = max(options, key=lambda rule: len(rule[0]))
        noise, weights = _combined(*rules)
        likely = weights > 1e-4 / len(weights)
        return noise[likely], weights[likely] / weights[likely].sum()

    def _memories_ns(self, longest_ns: float) -> list[float]:
        """The wait over which each qubit's detuning would move a state as far as it does here."""
        nudge = 0.1 / longest_ns
        noise = np.vstack([[0, 0], nudge * np.eye(2)])
        ends = self.play(noise, _LEVEL_STATES[QUBIT_STATES], decays=False)
        moved = np.linalg.norm(matrix_of(ends[:, 1:] - ends[:, :1]), axis=(-2, -1))
        return list(math.sqrt(2) * moved.max(axis=(0, 2)) / nudge)


def _under_random_gates(transmons: Sequence[Transmon], longest_ns: float) -> Rule:
    """There a qubit's own noise acts by its variance, which two values have. A warm neighbour's
    shift is rare and may be huge, so those shots get values of their own."""
    own = [replace(each, neighbours=()).noise_nodes(longest_ns) for each in transmons]
    noise, weights = _combined(*(fewest_nodes(*each, longest_ns, most=2) for each in own))
    shifted = [[n for n in each.neighbours if n.excited * n.zz_ghz] for each in transmons]
    excited = np.array([each.excited for neighbours in shifted for each in neighbours])
    at_rest = np.prod(1 - excited)
    parts = [(noise, at_rest * weights)]
    for at, neighbours in enumerate(shifted):
        if neighbours:
            shifts, shares = np.array([(TWO_PI * n.zz_ghz, n.excited) for n in neighbours]).T
            few, of_few = fewest_nodes(shifts, shares / shares.sum(), longest_ns, most=2)
            share = (1 - at_rest) * shares.sum() / excited.sum()
            parts.append((np.outer(few, np.eye(2)[at]), share * of_few))
    return np.vstack([nodes for nodes, _ in parts]), np.hstack([shares for _, shares in parts])


def _combined(first: Rule, second: Rule) -> Rule:
    noise = np.stack(np.meshgrid(first[0], second[0], indexing="ij"), axis=-1).reshape(-1, 2)
    return noise, np.outer(first[1], second[1]).ravel()
