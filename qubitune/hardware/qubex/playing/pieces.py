"""Cuts programs into the pieces that each fit an upload, and keeps the order of their shots.

A point whose predecessor is not played before it gets a throw-away copy of that predecessor.
Programs that play together are cut at the same places.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qubex.families import UPLOAD_SECONDS, Family
from qubitune.hardware.qubex.playing.layout import Point, Tuning
from qubitune.hardware.qubex.playing.parts import Turn


class Entry(NamedTuple):
    point: Point
    reading: int | None
    """The place of its first measurement among the program's. None: it is thrown away."""


@dataclass(frozen=True, eq=False)
class Piece:
    target: str
    entries: list[Entry]
    shots: range
    is_heard: bool
    single_shot: bool
    raw: bool
    tuning: Tuning
    closed: bool
    """It is the whole program, so its first point follows its last if nothing pads it."""
    restless: bool
    """So nothing may pad it."""
    aligned_with: tuple[str, ...]
    """It may overlap these targets only within its chord."""

    @cached_property
    def length_ns(self) -> float:
        return sum(point.length_ns for point, _ in self.entries)

    @cached_property
    def pulses(self) -> int:
        return sum(point.pulses for point, _ in self.entries)

    @cached_property
    def probes(self) -> int:
        return sum(len(point.probes) for point, _ in self.entries)

    @cached_property
    def drives(self) -> int:
        """How many generators play its pulses."""
        return len({train.line for point, _ in self.entries for train in point.trains}) or 1

    @cached_property
    def qubits(self) -> set[str]:
        return {qubit for point, _ in self.entries for qubit in point.qubits}

    def values(self, family: Family) -> int:
        """That one pass captures."""
        if not self.is_heard:
            return 0
        windows_ns = (probe.window_ns for point, _ in self.entries for probe in point.probes)
        return round(sum(windows_ns) / family.sample_ns) if self.raw else self.probes


Chord = tuple[Piece, ...]
"""The same points and shots of the programs of one turn."""


def chords_of(turn: Turn, family: Family) -> Iterator[Chord]:
    # A part that is raw is the only one heard in its turn, and one that is retuned is alone.
    _, program, points, tunings = first = max(turn, key=lambda part: part.is_heard)
    raw, restless = first.raw, any(part.program.restless for part in turn)
    firsts = np.cumsum([0, *(len(point.probes) for point in points)]).tolist()
    if raw and not program.single_shot:
        longest_ns = max(probe.window_ns for point in points for probe in point.probes)
        most_probes = min(family.most_probes, int(family.most_averaged_ns / longest_ns))
        family = family._replace(most_probes=most_probes)
    wraps = points[-1].length_ns - max(p.points[-1].busy_ns for p in turn) >= family.least_rest_ns

    def chord(places: Sequence[int]) -> Chord:
        closed, order = wraps and len(places) == len(points), list[tuple[int, int | None]]()
        if restless and not closed:
            raise InstrumentError("shots without rests must fit one upload, and repeat at once")
        for earlier, place in zip((None, *places), places, strict=False):
            if earlier != place - 1 and not closed:
                # A predecessor that needs other oscillators cannot play here.
                order.append((place - 1 if tunings[place - 1] == tunings[place] else place, None))
            order.append((place, firsts[place]))
        return tuple(
            Piece(
                part.target,
                [Entry(part.points[place], reading) for place, reading in order],
                range(program.shots),
                part.is_heard,
                part.is_heard and part.program.single_shot,
                raw,
                tunings[places[0]],
                closed,
                restless,
                part.program.aligned_with,
            )
            for part in turn
        )

    def seconds(way: list[Chord]) -> float:
        return sum(max(_seconds(piece, family) for piece in each) for each in way)

    for tuning in dict.fromkeys(tunings):
        places = [place for place, own in enumerate(tunings) if own == tuning]
        most_points = [len(places)]
        if family.free_gaps and len(places) > family.free_gaps and not restless:
            # Beyond some length, a rest costs more as samples than its share of an upload.
            most_points.append(family.free_gaps - 1)
        cuts = (_fitting(places, turn, family, most, not restless) for most in most_points)
        for each in min((list(map(chord, cut)) for cut in cuts), key=seconds):
            yield from _by_shots(each, family)


def _fitting(
    places: list[int], turn: Turn, family: Family, most_points: int, may_lead: bool
) -> Iterator[list[int]]:
    """The limits are for each qubit. `may_lead` leaves room for a throw-away point."""
    limits = np.array([family.most_ns, family.most_pulses, family.most_probes, family.most_samples])
    taken: list[int] = []
    used, waveforms = np.zeros((len(turn), len(limits))), [set[object]() for _ in turn]

    def size(place: int) -> list[list[float]]:
        return [_size(p.points[place], own, family) for p, own in zip(turn, waveforms, strict=True)]

    for place in places:
        # Twice at most: in the present piece, and else in a new one.
        while True:
            if may_lead and (not taken or taken[-1] != place - 1):
                used += size(place - 1)
            used += size(place)
            if not taken or ((used <= limits).all() and len(taken) < most_points):
                break
            yield taken
            taken, used, waveforms = [], np.zeros_like(used), [set() for _ in turn]
        if sum(len(turn[0].points[at].probes) for at in (place - 1, place)) > family.most_probes:
            raise InstrumentError("one point has more readouts than an upload holds")
        taken.append(place)
    yield taken


def _size(point: Point, waveforms: set[object], family: Family) -> list[float]:
    """Its length, pulses, probes, and the samples that it adds to `waveforms`."""
    own: dict[object, float] = {}
    for _, pulse, *_ in point.trains:
        form = pulse.shape, pulse.duration_ns, pulse.beta, pulse.frequency_ghz
        own[form] = float(pulse.duration_ns) / family.sample_ns
    for probe in point.probes:
        own[probe.frequency_ghz, probe.duration_ns] = probe.duration_ns / family.step_ns
    samples = sum(count for form, count in own.items() if form not in waveforms)
    waveforms.update(own)
    return [point.length_ns, point.pulses, len(point.probes), samples]


def _seconds(piece: Piece, family: Family) -> float:
    lengths_ns = sorted(point.length_ns for point, _ in piece.entries)
    # Where points are equally long, the readout line repeats one chunk.
    lines = piece.drives + (lengths_ns[0] != lengths_ns[-1] or piece.raw)
    sampled_ns = lines * sum(lengths_ns[: -family.free_gaps]) if family.free_gaps else 0.0
    seconds = 1e-9 * (sampled_ns * family.pass_ratio + piece.length_ns * len(piece.shots))
    return UPLOAD_SECONDS + seconds


def _by_shots(chord: Chord, family: Family) -> Iterator[Chord]:
    most = family.most_playing_seconds * 1e9 / chord[0].length_ns
    if any(piece.single_shot for piece in chord):
        most = min(most, family.most_values / sum(piece.values(family) for piece in chord))
    count = len(chord[0].shots)
    size = math.ceil(count / math.ceil(count / max(int(most), 1)))
    for at in range(0, count, size):
        yield tuple(replace(piece, shots=piece.shots[at : at + size]) for piece in chord)
