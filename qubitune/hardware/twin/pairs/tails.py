"""What flux pulses leave on a pair's lines, and what that does to later chords."""

from typing import NamedTuple

import numpy as np

from qubitune.hardware.twin.flux.line import SETTLED_NS
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Chord, Indices, Schedule, places_in_runs
from qubitune.hardware.twin.transmon import Array

# Flux chords count as one where their tails would turn a qubit alike, to within this. Among random
# gates, what is rounded off adds less than 3e-5 to a gate's error.
_ALIKE_RAD, _ALIKE_IF_RANDOM_RAD = 1e-3, 0.04
# About where a CZ takes a qubit, in quanta; and the shares of a chord at which tails are compared.
_PULSED_FLUX, _COMPARED_AT = 0.2, np.array([0.2, 0.8])


class Tails(NamedTuple):
    chords: list[Chord]
    """The schedule's, with those of flux last: each once for each tail that it meets."""
    held: Array
    """`(flux chords, lines, 3)`: what each line's low-passes hold as it starts."""
    chord: Indices
    turns_rad: Array
    """For each that is played: which it is, and how far a tail turns each qubit during it."""


def tails_of(pair: Pair, schedule: Schedule, is_random: bool) -> Tails:
    points, chords, point, chord, _ = schedule
    of_flux = np.array([each.is_flux for each in chords], dtype=bool)
    if not of_flux.any():
        return Tails(chords, np.zeros((0, 2, 3)), chord, np.zeros((len(chord), 2)))
    lines = _Lines(pair)
    duration_ns = np.array([each.duration_ns for each in chords])[chord]
    end_ns = np.cumsum(duration_ns)
    pulsed = np.flatnonzero(is_flux := of_flux[chord])
    start_ns, settled_ns = (end_ns - duration_ns)[pulsed], end_ns[pulsed] + SETTLED_NS

    before = np.zeros((len(pulsed), 2, 3))
    after = np.array([lines.left_by(each) for each in chords])[chord[pulsed]]
    place = places_in_runs(np.bincount(point[pulsed], minlength=points))
    for number in range(1, place.max() + 1):
        now = np.flatnonzero(place == number)
        before[now] = after[now - 1] * lines.kept(start_ns[now] - settled_ns[now - 1])
        after[now] += before[now] * lines.kept(settled_ns[now] - start_ns[now])

    latest = np.cumsum(is_flux) - 1
    follows = ~is_flux & (latest >= 0) & (point[pulsed[latest]] == point)
    since_ns, left = end_ns[follows] - settled_ns[latest[follows]], after[latest[follows]]
    turns_rad = np.zeros((len(chord), 2))
    turns_rad[follows] = lines.turn_to_come(left * lines.kept(since_ns - duration_ns[follows]))
    turns_rad[follows] -= lines.turn_to_come(left * lines.kept(since_ns))

    marks = lines.marks_rad(before, duration_ns[pulsed])
    marks = np.rint(marks / (_ALIKE_IF_RANDOM_RAD if is_random else _ALIKE_RAD)).astype(int)
    kinds, kind = np.unique(np.column_stack([chord[pulsed], marks]), axis=0, return_inverse=True)
    held = np.zeros((len(kinds), 2, 3))
    np.add.at(held, kind, before / np.bincount(kind)[kind, None, None])
    others = [each for each in chords if not each.is_flux]
    chord = (np.cumsum(~of_flux) - 1)[chord]
    chord[pulsed] = len(others) + kind
    return Tails(others + [chords[at] for at in kinds[:, 0]], held, chord, turns_rad)


class _Lines:
    """A line's state is what its three low-passes hold. Arrays of them end in `(lines, 3)`."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._times_ns, weights = np.ones((2, 2, 3))
        self._slopes, self._bends, self._steep = np.zeros((3, 2))
        for at, transmon in enumerate(pair.transmons):
            if squid := transmon.squid:
                self._times_ns[at], weights[at] = squid.response.poles
                low, self._slopes[at], high = squid.slope(squid.flux + np.array([-1e-3, 0, 1e-3]))
                self._bends[at], self._steep[at] = (high - low) / 2e-3, squid.slope(_PULSED_FLUX)
        self._fluxes = (pair.fluxes[:, :, None] * weights).reshape(2, 6)

    def kept(self, after_ns: Array) -> Array:
        return np.exp(-np.maximum(after_ns, 0)[..., None, None] / self._times_ns)

    def left_by(self, chord: Chord) -> Array:
        """Once its last edge has settled."""
        held = np.zeros((2, 3))
        for tone in chord.tones if chord.is_flux else ():
            response = self._pair.transmons[tone.qubit].tunable.response
            edges_ns, heights = response.samples_of_one(tone.shape, tone.duration_ns)
            kept = self.kept(chord.duration_ns + SETTLED_NS - tone.start_ns - edges_ns)
            held[tone.qubit] += tone.amplitude * heights @ np.diff(kept[:, tone.qubit], axis=0)
        return held

    def turn_to_come(self, held: Array) -> Array:
        """Of each qubit, if nothing more is played. Over a mere tail, its arc is a parabola."""
        fluxes, times_ns = held.reshape(-1, 1, 6) * self._fluxes, self._times_ns.ravel()
        squared = np.tensordot(fluxes, 1 / np.add.outer(1 / times_ns, 1 / times_ns), 1) * fluxes
        return np.asarray(self._slopes * (fluxes @ times_ns) + self._bends * squared.sum(-1) / 2)

    def marks_rad(self, held: Array, duration_ns: Array) -> Array:
        """How far its flux at a few moments would turn each pulsed qubit, over a whole chord."""
        later = held[:, None] * self.kept(np.outer(duration_ns, _COMPARED_AT))
        rates = later.reshape(len(held), -1, 6) @ self._fluxes.T * self._steep
        return np.asarray(rates.reshape(len(held), -1) * duration_ns[:, None])
