"""Plays a schedule on a pair, for all its points and all values of the slow noise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qubitune.hardware.twin.pairs.chords import ChordChannel, chord_channel, harmonics
from qubitune.hardware.twin.pairs.flux_chords import FluxChannel, flux_channels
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
from qubitune.hardware.twin.pairs.tails import tails_of
from qubitune.hardware.twin.slow_noise import normal_nodes
from qubitune.hardware.twin.transmon import TWO_PI, Array, Transmon

Rule = tuple[Array, Array]
"""Values of the slow noise, and their weights."""

_LEVEL_STATES = np.eye(90, dtype=np.float32)[POPULATIONS]
_LEAKED_STATES = [2, 5, 6, 7]
_NODES_PER_BATCH = 32
# Noise that an echo undoes still acts through the pulses' flaws, which this many values average.
_MAX_ECHOED_NODES = 4
# Flux noise that turns a qubit by less than this in a whole shot changes no population by 1e-5.
_LEAST_SPREAD_RAD = 0.005


def level_transfer(pair: Pair, schedule: Schedule, is_random: bool = False) -> Array:
    """`(points, 9, 9)`: the chance of ending in each state (row) from each state (column).

    Few shots start in level 2, so those see no slow noise, and one that starts in 22 stays there.
    """
    player = Player(pair, schedule, is_random)
    noise, weights = player.noise_nodes()
    starts = np.tile(_LEVEL_STATES[QUBIT_STATES], (len(noise) + 1, 1, 1))
    starts[-1] = _LEVEL_STATES[_LEAKED_STATES]
    ends = player.play(np.vstack([noise, 0 * noise[0]]), starts)[..., POPULATIONS]
    transfer = np.tile(np.eye(9), (schedule.points, 1, 1))
    transfer[..., QUBIT_STATES] = np.einsum("pnji,n->pij", ends[:, :-1], weights)
    transfer[..., _LEAKED_STATES] = ends[:, -1].mT
    # Single precision loses a little each chord, which the shots of a job would compound.
    return np.asarray(transfer / transfer.sum(axis=1, keepdims=True))


class Player:
    """Takes the points' first chords, then their second ones, with equal chords in one product."""

    def __init__(self, pair: Pair, schedule: Schedule, is_random: bool = False) -> None:
        self._pair, self._schedule, self._is_random = pair, schedule, is_random
        _, _, point, _, phases_rad = schedule
        chords, held, chord, by_tails_rad = tails_of(pair, schedule, is_random)
        plain = len(chords) - len(held)
        of_flux = flux_channels(pair, chords[plain:], held)
        self._channels: list[ChordChannel | FluxChannel] = [
            *(chord_channel(pair, each) for each in chords[:plain]),
            *of_flux,
        ]
        spreads_rad = np.vstack([np.zeros((plain, 2)), *(each.spread_rad for each in of_flux)])
        self._spreads_rad = [np.bincount(point, each[chord], 1).max() for each in spreads_rad.T]
        follows = np.array([each.follows for each in self._channels], dtype=int).reshape(-1, 2)
        entering_rad = np.take_along_axis(phases_rad, follows[chord], axis=1)
        turns_rad = np.reshape([each.turn_rad for each in self._channels], (-1, 2))
        frames_rad = np.vstack([entering_rad - turns_rad[chord] - by_tails_rad / 2, [0, 0]])
        entering_rad += by_tails_rad / 2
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
        # A map of a thousand pulses would not fit in memory, so each is kept only while needed.
        terms, needed_until = {}, {self._chord[first]: first for first in self._edges[:-1]}
        most = max((each.harmonics for each in self._channels), default=1)
        shares = harmonics(self._between_rad, most).astype(np.float32)[:, None, :, None]
        states = np.repeat(starts[:, None], self._schedule.points, axis=1)
        factors = self._factors[:, 0]
        for first, last in pairwise(self._edges):
            points, chord = self._point[first:last], self._chord[first]
            if chord not in terms:
                terms[chord] = self._channels[chord].terms(noise, decays)
            channel = terms[chord] if first < needed_until[chord] else terms.pop(chord)
            own = states.take(points, axis=1)
            own.view(np.complex64)[:] *= factors[first:last]
            count = channel.shape[1]
            moved = own[..., None, :] * shares[first:last, :, :count] if count > 1 else own
            product = moved.reshape(len(noise), -1, 90 * count) @ channel.reshape(
                len(noise), -1, 90
            )
            states[:, points] = product.reshape(own.shape)
        return np.ascontiguousarray(states.swapaxes(0, 1))

    def noise_nodes(self) -> Rule:
        """Rows that average the slow noise, and their weights. A row has the two qubits'
        detunings and then, if there are flux pulses, their flux noise in sigmas."""
        _, chords, point, chord, _ = self._schedule
        durations_ns = np.array([each.duration_ns for each in chords])
        longest_ns = float(np.bincount(point, durations_ns[chord], minlength=1).max())
        pulsed = [at for at, spread in enumerate(self._spreads_rad) if spread > _LEAST_SPREAD_RAD]
        if self._is_random:
            noise, weights = _under_random_gates(self._pair.transmons, longest_ns)
            # Flux noise too acts by its variance. These signs go with neither qubit's detuning.
            signs = (-1.0) ** np.bitwise_count(np.arange(len(noise)))
            return np.column_stack([noise, signs, signs]) if pulsed else noise, weights
        full = [transmon.noise_nodes(longest_ns) for transmon in self._pair.transmons]
        rules = [fewest_nodes(*each, longest_ns, most=2) for each in full]
        if longest_ns:
            scales = {0: longest_ns, 1: longest_ns} | {
                2 + at: self._spreads_rad[at] for at in pulsed
            }
            memories = self._memories(scales)
            for at in (0, 1):
                echoed = fewest_nodes(*full[at], durations_ns.max(), most=_MAX_ECHOED_NODES)
                options = rules[at], echoed, fewest_nodes(*full[at], memories[at])
                rules[at] = max(options, key=lambda rule: len(rule[0]))
            rules += [normal_nodes(memories.get(at, 0.0)) for at in (2, 3) if pulsed]
        noise, weights = _combined(*rules)
        likely = weights > 1e-4 / len(weights)
        return noise[likely], weights[likely] / weights[likely].sum()

    def _memories(self, most: dict[int, float]) -> dict[int, float]:
        """By column of the noise, the free turn for a unit of it that would move a state as far as
        it does here. For a detuning that is a time. `most` is what it could be at most."""
        nudges = 0.1 / np.array(list(most.values()))
        noise = np.vstack([np.zeros(4), nudges[:, None] * np.eye(4)[list(most)]])
        ends = self.play(noise, _LEVEL_STATES[QUBIT_STATES], decays=False)
        moved = np.linalg.norm(matrix_of(ends[:, 1:] - ends[:, :1]), axis=(-2, -1))
        return dict(zip(most, math.sqrt(2) * moved.max(axis=(0, 2)) / nudges, strict=True))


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


def _combined(*rules: Rule) -> Rule:
    noise, weights = (np.meshgrid(*each, indexing="ij") for each in zip(*rules, strict=True))
    return np.stack(noise, axis=-1).reshape(-1, len(rules)), np.prod(weights, axis=0).ravel()
