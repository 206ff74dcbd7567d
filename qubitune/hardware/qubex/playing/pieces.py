"""Cuts one program into the pieces that each fit an upload, and keeps the order of its shots.

A point whose predecessor is not played before it gets a throw-away copy of that predecessor.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program
from qubitune.hardware.qubex.families import UPLOAD_SECONDS, Family
from qubitune.hardware.qubex.playing.layout import Point

Tuning = frozenset[tuple[Hashable, tuple[float, ...]]]
"""For each port that leaves the lab's settings, the frequencies that it is moved to."""


class Entry(NamedTuple):
    point: Point
    reading: int | None
    """The place of its first measurement among the program's. None: it is thrown away."""


@dataclass(frozen=True, eq=False)
class Piece:
    target: str
    entries: list[Entry]
    shots: range
    single_shot: bool
    raw: bool
    """A readout frequency changes, so the host demodulates the samples itself."""
    tuning: Tuning
    closed: bool
    """It is the whole program, so its first point follows its last if nothing pads it."""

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
        windows_ns = (probe.window_ns for point, _ in self.entries for probe in point.probes)
        return round(sum(windows_ns) / family.sample_ns) if self.raw else self.probes


def pieces_of(
    target: str, program: Program, points: list[Point], tunings: list[Tuning], family: Family
) -> Iterator[Piece]:
    firsts = np.cumsum([0, *(len(point.probes) for point in points)]).tolist()
    tones = {(probe.qubit, probe.frequency_ghz) for point in points for probe in point.probes}
    raw = len(tones) > len({qubit for qubit, _ in tones})
    if raw and not program.single_shot:
        longest_ns = max(probe.window_ns for point in points for probe in point.probes)
        most_probes = min(family.most_probes, int(family.most_averaged_ns / longest_ns))
        family = family._replace(most_probes=most_probes)
    wraps = points[-1].length_ns - points[-1].busy_ns >= family.least_rest_ns

    def piece(places: Sequence[int]) -> Piece:
        closed, entries = wraps and len(places) == len(points), []
        for earlier, place in zip((None, *places), places, strict=False):
            if earlier != place - 1 and not closed:
                # A predecessor that needs other oscillators cannot play here.
                before = place - 1 if tunings[place - 1] == tunings[place] else place
                entries.append(Entry(points[before], None))
            entries.append(Entry(points[place], firsts[place]))
        shots, tuning = range(program.shots), tunings[places[0]]
        return Piece(target, entries, shots, program.single_shot, raw, tuning, closed)

    for tuning in dict.fromkeys(tunings):
        places = [place for place, own in enumerate(tunings) if own == tuning]
        ways = [list(map(piece, _fitting(places, points, family, len(places))))]
        if family.free_gaps and len(places) > family.free_gaps:
            # Beyond some length, a rest costs more as samples than its share of an upload.
            ways.append(list(map(piece, _fitting(places, points, family, family.free_gaps - 1))))
        for each in min(ways, key=lambda way: sum(_seconds(one, family) for one in way)):
            yield from _by_shots(each, family)


def _fitting(
    places: list[int], points: list[Point], family: Family, most_points: int
) -> Iterator[list[int]]:
    limits = np.array([family.most_ns, family.most_pulses, family.most_probes, family.most_samples])
    part: list[int] = []
    used, waveforms = np.zeros(len(limits)), dict[object, float]()

    def size(point: Point) -> list[float]:
        known = len(waveforms)
        for _, pulse, *_ in point.trains:
            form = pulse.shape, pulse.duration_ns, pulse.beta, pulse.frequency_ghz
            waveforms[form] = float(pulse.duration_ns) / family.sample_ns
        for probe in point.probes:
            waveforms[probe.frequency_ghz, probe.duration_ns] = probe.duration_ns / family.step_ns
        samples = sum(list(waveforms.values())[known:]) if len(waveforms) > known else 0.0
        return [point.length_ns, point.pulses, len(point.probes), samples]

    for place in places:
        # Twice at most: in the present part, and else in a new one.
        while True:
            if not part or part[-1] != place - 1:
                used += size(points[place - 1])
            used += size(points[place])
            if not part or ((used <= limits).all() and len(part) < most_points):
                break
            yield part
            part, used, waveforms = [], np.zeros(len(limits)), {}
        if len(points[place].probes) + len(points[place - 1].probes) > family.most_probes:
            raise InstrumentError("one point has more readouts than an upload holds")
        part.append(place)
    yield part


def _seconds(piece: Piece, family: Family) -> float:
    lengths_ns = sorted(point.length_ns for point, _ in piece.entries)
    # Where points are equally long, the readout line repeats one chunk.
    lines = piece.drives + (lengths_ns[0] != lengths_ns[-1] or piece.raw)
    sampled_ns = lines * sum(lengths_ns[: -family.free_gaps]) if family.free_gaps else 0.0
    seconds = 1e-9 * (sampled_ns * family.pass_ratio + piece.length_ns * len(piece.shots))
    return UPLOAD_SECONDS + seconds


def _by_shots(piece: Piece, family: Family) -> Iterator[Piece]:
    most = family.most_playing_seconds * 1e9 / piece.length_ns
    if piece.single_shot:
        most = min(most, family.most_values / piece.values(family))
    count = len(piece.shots)
    size = math.ceil(count / math.ceil(count / max(int(most), 1)))
    return (replace(piece, shots=piece.shots[at : at + size]) for at in range(0, count, size))
