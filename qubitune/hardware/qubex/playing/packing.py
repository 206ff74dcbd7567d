"""Puts the pieces of several programs into few uploads.

Pieces that must share a period become one track, where that is quicker than taking turns. A short
piece with many shots then plays several times in each period. The pieces of a chord are alike in
length and shots, so whatever is done to them leaves them aligned.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qubitune.hardware.qubex.families import UPLOAD_SECONDS, Family
from qubitune.hardware.qubex.playing.layout import Line, Point, Probe, Train, Tuning, line_peaks
from qubitune.hardware.qubex.playing.pieces import Chord, Entry, Piece


class Placed(NamedTuple):
    start_ns: float
    piece: Piece
    point: Point
    reading: int | None


@dataclass(frozen=True)
class Track:
    """One period, which the boxes repeat. No two of its pieces use the same qubit."""

    chords: tuple[Chord, ...]
    repeats: int

    @classmethod
    def alone(cls, chord: Chord) -> "Track":
        return cls((chord,), len(chord[0].shots))

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for chord in self.chords for piece in chord)

    @property
    def raw(self) -> bool:
        return self.pieces[0].raw

    @property
    def single_shot(self) -> bool:
        return any(piece.single_shot for piece in self.pieces)

    @cached_property
    def heard(self) -> list[str]:
        """The qubits whose probes are captured."""
        unheard = {qubit for piece in self.pieces if not piece.is_heard for qubit in piece.qubits}
        return [qubit for qubit in self.probes if qubit not in unheard]

    def copies(self, piece: Piece) -> int:
        return math.ceil(len(piece.shots) / self.repeats)

    @cached_property
    def period_ns(self) -> float:
        return max(self._length_ns(piece) for piece in self.pieces)

    @cached_property
    def placed(self) -> list[Placed]:
        found = []
        for piece in self.pieces:
            start_ns = 0.0
            for point, reading in self._lead(piece) + piece.entries * self.copies(piece):
                found.append(Placed(start_ns, piece, point, reading))
                start_ns += point.length_ns
        return found

    @cached_property
    def trains(self) -> dict[Line, list[tuple[float, Train]]]:
        """Each with the start of its point."""
        found: dict[Line, list[tuple[float, Train]]] = {}
        for each in self.placed:
            for train in each.point.trains:
                found.setdefault(train.line, []).append((each.start_ns, train))
        return found

    @cached_property
    def probes(self) -> dict[str, list[tuple[float, Probe]]]:
        """By qubit, in the order of time, each with its start."""
        found: dict[str, list[tuple[float, Probe]]] = {}
        for each in self.placed:
            for probe in each.point.probes:
                found.setdefault(probe.qubit, []).append((each.start_ns + probe.start_ns, probe))
        return found

    def seconds(self, family: Family) -> float:
        """Infinite, if the boxes cannot hold it."""
        playing_s = self.repeats * self.period_ns * 1e-9
        copies = [(piece, self.copies(piece)) for piece in self.pieces]
        values = sum(count * piece.values(family) for piece, count in copies)
        values *= self.repeats if self.single_shot else 1
        # One more copy of each leaves room for its throw-away point.
        if len(self.chords) > 1 and (
            self.period_ns > family.most_ns
            or any(p.restless and self.period_ns - self._length_ns(p) > 0.5 for p in self.pieces)
            or playing_s > family.most_playing_seconds
            or values > family.most_values
            or any((count + 1) * piece.probes > family.most_probes for piece, count in copies)
            or any((count + 1) * piece.pulses > family.most_pulses for piece, count in copies)
        ):
            return math.inf
        loading_s = sum(
            count * (piece.pulses * family.pulse_seconds + piece.probes * family.probe_seconds)
            + count * piece.length_ns * 1e-9 * (piece.drives + 1) * family.pass_ratio
            for piece, count in copies
        )
        fetching_s = values * family.value_seconds
        return UPLOAD_SECONDS + loading_s + playing_s + fetching_s

    def _lead(self, piece: Piece) -> list[Entry]:
        """After the silence that pads a piece, its first point needs its last one again."""
        is_led = self._is_padded and piece.closed and not piece.restless
        return [Entry(piece.entries[-1].point, None)] * is_led

    @cached_property
    def _is_padded(self) -> bool:
        lengths_ns = {round(each.length_ns * self.copies(each)) for each in self.pieces}
        return len(lengths_ns) > 1 or not all(each.closed for each in self.pieces)

    def _length_ns(self, piece: Piece) -> float:
        lead_ns = sum(point.length_ns for point, _ in self._lead(piece))
        return lead_ns + piece.length_ns * self.copies(piece)


class Upload(NamedTuple):
    tracks: list[Track]

    @property
    def pieces(self) -> list[Piece]:
        return [piece for track in self.tracks for piece in track.pieces]

    @property
    def chords(self) -> list[Chord]:
        return [chord for track in self.tracks for chord in track.chords]

    @property
    def tuning(self) -> Tuning:
        return frozenset().union(*(piece.tuning for piece in self.pieces))


def uploads_of(chords: Sequence[Chord], family: Family, muxes: Mapping[str, str]) -> list[Upload]:
    """`muxes` names each qubit's readout line."""
    pieces = [piece for chord in chords for piece in chord]
    lines = {piece: {muxes[qubit] for qubit in piece.qubits} for piece in pieces}
    peaks = {piece: line_peaks([point for point, _ in piece.entries], muxes) for piece in pieces}

    def lines_of(some: Sequence[Piece]) -> set[str]:
        return set().union(*map(lines.__getitem__, some))

    def may_join(track: Track, chord: Chord) -> bool:
        own = lines_of(chord)
        mates = [other for other in track.pieces if lines[other] & own]
        if chord[0].raw or track.raw or (family.separate_lines and not mates):
            return False
        if _take_turns(track.chords, [chord]):
            return False
        if any(m.qubits & p.qubits or m.tuning or p.tuning for m in mates for p in chord):
            return False
        shared = own & lines_of(mates)
        return all(sum(peaks[m].get(mux, 0) for m in (*mates, *chord)) <= 1 for mux in shared)

    def has_room(upload: Upload, track: Track) -> bool:
        are_apart = lines_of(upload.pieces).isdisjoint(lines_of(track.pieces))
        return are_apart and not _take_turns(upload.chords, track.chords)

    tracks: list[Track] = []
    for chord in sorted(chords, key=lambda each: -each[0].length_ns * len(each[0].shots)):
        alone = Track.alone(chord)
        choices = [(alone.seconds(family), len(tracks), alone)]
        for place, track in enumerate(tracks):
            for joined in _joined(track, chord) if may_join(track, chord) else ():
                choices.append((joined.seconds(family) - track.seconds(family), place, joined))
        _, place, best = min(choices, key=lambda choice: choice[0])
        tracks[place : place + 1] = [best]

    uploads: list[Upload] = []
    for track in tracks:
        free = (each for each in uploads if has_room(each, track))
        if family.separate_lines and (upload := next(free, None)):
            upload.tracks.append(track)
        else:
            uploads.append(Upload([track]))
    return uploads


def _take_turns(some: Sequence[Chord], others: Sequence[Chord]) -> bool:
    """Aligned programs that could not play together are of qubits that disturb each other."""
    return any(one[0].target in other[0].aligned_with for one in some for other in others)


def _joined(track: Track, chord: Chord) -> Iterator[Track]:
    chords = (*track.chords, chord)
    return (Track(chords, repeats) for repeats in sorted({len(each[0].shots) for each in chords}))
