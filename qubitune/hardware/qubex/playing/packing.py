"""Puts the pieces of several programs into few uploads.

Pieces that must share a period become one track, where that is quicker than taking turns. A short
piece with many shots then plays several times in each period.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qubitune.hardware.qubex.families import UPLOAD_SECONDS, Family
from qubitune.hardware.qubex.playing.layout import Line, Point, Probe, Train, line_peaks
from qubitune.hardware.qubex.playing.pieces import Entry, Piece, Tuning


class Placed(NamedTuple):
    start_ns: float
    piece: Piece
    point: Point
    reading: int | None


@dataclass(frozen=True)
class Track:
    """One period, which the boxes repeat. No two of its pieces use the same qubit."""

    pieces: tuple[Piece, ...]
    repeats: int

    @property
    def raw(self) -> bool:
        return self.pieces[0].raw

    @property
    def single_shot(self) -> bool:
        return any(piece.single_shot for piece in self.pieces)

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
        if len(self.pieces) > 1 and (
            self.period_ns > family.most_ns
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
        lengths_ns = {round(each.length_ns * self.copies(each)) for each in self.pieces}
        padded = len(lengths_ns) > 1 or not all(each.closed for each in self.pieces)
        return [Entry(piece.entries[-1].point, None)] * (padded and piece.closed)

    def _length_ns(self, piece: Piece) -> float:
        lead_ns = sum(point.length_ns for point, _ in self._lead(piece))
        return lead_ns + piece.length_ns * self.copies(piece)


class Upload(NamedTuple):
    tracks: list[Track]

    @property
    def pieces(self) -> list[Piece]:
        return [piece for track in self.tracks for piece in track.pieces]

    @property
    def tuning(self) -> Tuning:
        return frozenset().union(*(piece.tuning for piece in self.pieces))


def uploads_of(pieces: Sequence[Piece], family: Family, muxes: Mapping[str, str]) -> list[Upload]:
    """`muxes` names each qubit's readout line."""
    lines = {piece: {muxes[qubit] for qubit in piece.qubits} for piece in pieces}
    peaks = {piece: line_peaks([point for point, _ in piece.entries], muxes) for piece in pieces}

    def may_join(track: Track, piece: Piece) -> bool:
        mates = [other for other in track.pieces if lines[other] & lines[piece]]
        if piece.raw or track.raw or (family.separate_lines and not mates):
            return False
        if any(m.qubits & piece.qubits or m.tuning or piece.tuning for m in mates):
            return False
        return all(sum(peaks[m].get(mux, 0) for m in (*mates, piece)) <= 1 for mux in lines[piece])

    tracks: list[Track] = []
    for piece in sorted(pieces, key=lambda each: -each.length_ns * len(each.shots)):
        alone = Track((piece,), len(piece.shots))
        choices = [(alone.seconds(family), len(tracks), alone)]
        for place, track in enumerate(tracks):
            for joined in _joined(track, piece) if may_join(track, piece) else ():
                choices.append((joined.seconds(family) - track.seconds(family), place, joined))
        _, place, best = min(choices, key=lambda choice: choice[0])
        tracks[place : place + 1] = [best]

    uploads: list[Upload] = []
    for track in tracks:
        own = set().union(*(lines[piece] for piece in track.pieces))
        free = (each for each in uploads if not any(own & lines[p] for p in each.pieces))
        if family.separate_lines and (upload := next(free, None)):
            upload.tracks.append(track)
        else:
            uploads.append(Upload([track]))
    return uploads


def _joined(track: Track, piece: Piece) -> Iterator[Track]:
    pieces = (*track.pieces, piece)
    return (Track(pieces, repeats) for repeats in sorted({len(each.shots) for each in pieces}))
