"""Cuts the points of a coupling's sweep into chords: pulses that overlap, and the silences between.

Many chords differ only in their carriers' phases, so those are kept apart from what is played.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import (
    Channel,
    Lookup,
    Measure,
    Play,
    Port,
    Repeat,
    Shape,
    ShiftPhase,
    Step,
    Swept,
    Wait,
    held_by,
)
from qubitune.hardware.twin.flux.line import SETTLED_NS
from qubitune.hardware.twin.transmon import TWO_PI, Array

Indices = NDArray[np.int64]

# The columns of a table of pulses.
_POINT, _CHANNEL, _START, _PHASE, _QUBIT, _CARRIER, _AMPLITUDE, _DURATION, _BETA, _SHAPE = range(10)
_NO_PULSES = np.zeros((0, 10))
_DECIMALS = 5
_HASHING = 2 * np.random.default_rng(0).integers(2**63, size=8, dtype=np.uint64) + 1


class Tone(NamedTuple):
    start_ns: float
    phase_rad: float
    qubit: int
    """Whose line it is on: 0 or 1."""
    carrier_ghz: float
    """0 for a flux pulse, whose amplitude alone has a sign."""
    amplitude: float
    duration_ns: float
    beta: float
    shape: Shape


class Chord(NamedTuple):
    """The first tone of each of its first two carriers has phase 0."""

    duration_ns: float
    tones: tuple[Tone, ...] = ()

    @property
    def carriers_ghz(self) -> list[float]:
        return list(dict.fromkeys(tone.carrier_ghz for tone in self.tones))

    @property
    def is_flux(self) -> bool:
        return self.carriers_ghz == [0.0]


class Pulses(NamedTuple):
    """The columns of a table of one qubit's tones, by point and then by time."""

    point: Indices
    start_ns: Array
    phase_rad: Array
    carrier_ghz: Array
    amplitude: Array
    duration_ns: Array
    beta: Array
    shape: NDArray[np.object_]

    @property
    def end_ns(self) -> Array:
        return self.start_ns + self.duration_ns

    def part(self, rows: NDArray[np.bool_]) -> "Pulses":
        return Pulses._make(column[rows] for column in self)


class Schedule(NamedTuple):
    """The arrays have an entry for each chord that is played, by point and then by time."""

    points: int
    chords: list[Chord]
    point: Indices
    chord: Indices
    phases_rad: Array
    """Of its first two carriers as it starts. A single carrier's is given twice."""


class _Clock:
    """For each channel and point, when it is free and how far its phase is shifted."""

    def __init__(self, channels: int, points: int) -> None:
        self.points = points
        self.free_ns, self.shift_rad = np.zeros((2, channels, points))


class Scheduler:
    """Follows one sweep in the simple form, from each measurement to the next."""

    def __init__(self, qubits: Sequence[str], channels: set[Channel], points: int) -> None:
        self._qubits = list(qubits)
        self._channels = sorted(channels, key=str)
        self._shapes: dict[Shape, int] = {}
        self._clock = _Clock(len(channels), points)

    def schedule(self, steps: Sequence[Step]) -> Schedule:
        """Until every channel is free."""
        begin_ns = self._clock.free_ns.max(axis=0)
        pulses = self._write(steps, self._clock)
        self._clock.free_ns[:] = end_ns = self._clock.free_ns.max(axis=0)
        return _cut(pulses, list(self._shapes), begin_ns, end_ns)

    def pulses(self, steps: Sequence[Step]) -> tuple[Pulses, Array]:
        """Uncut, with the time at which every channel is free."""
        table = self._write(steps, self._clock)
        columns = table[np.lexsort((table[:, _START], table[:, _POINT]))].T
        shapes = np.array(list(self._shapes), dtype=object)[columns[_SHAPE].astype(int)]
        tones = columns[[_START, _PHASE, _CARRIER, _AMPLITUDE, _DURATION, _BETA]]
        pulses = Pulses._make((columns[_POINT].astype(int), *tones, shapes))
        return pulses, self._clock.free_ns.max(axis=0)

    def measure(self, measures: Sequence[Measure]) -> None:
        self._clock.free_ns += max(measure.duration_ns for measure in measures)

    def _write(self, steps: Sequence[Step], clock: _Clock) -> Array:
        tables = [_NO_PULSES]
        for step in steps:
            if isinstance(step, Play | Wait | ShiftPhase):
                channel = self._channels.index(step.channel)
                if isinstance(step, Play):
                    tables.append(self._pulses(step, channel, clock))
                if isinstance(step, ShiftPhase):
                    clock.shift_rad[channel] += step.angle_rad
                else:
                    clock.free_ns[channel] += step.duration_ns
            elif held := [self._channels.index(c) for c in held_by(step, set(self._channels))]:
                clock.free_ns[held] = clock.free_ns[held].max(axis=0)
                if isinstance(step, Repeat | Lookup):
                    tables.append(self._blocks(step, clock, held))
        return np.concatenate(tables)

    def _pulses(self, play: Play, channel: int, clock: _Clock) -> Array:
        phase_rad = play.phase_rad + clock.shift_rad[channel] + np.pi * np.less(play.amplitude, 0)
        carrier_ghz = play.frequency_ghz
        amplitude: Swept = np.abs(play.amplitude)
        if play.channel.port is Port.FLUX:
            phase_rad, carrier_ghz, amplitude = 0.0, 0.0, play.amplitude
        columns: tuple[Swept | Indices, ...] = (
            *(np.arange(clock.points), channel, clock.free_ns[channel], phase_rad),
            *(self._qubits.index(play.channel.qubit or self._qubits[0]), carrier_ghz),
            *(amplitude, play.duration_ns, play.beta),
            self._shapes.setdefault(play.shape, len(self._shapes)),
        )
        table = np.empty((clock.points, len(columns)))
        for at, column in enumerate(columns):
            table[:, at] = column
        return np.asarray(table[table[:, _AMPLITUDE] * table[:, _DURATION] != 0])

    def _blocks(self, step: Repeat | Lookup, clock: _Clock, held: list[int]) -> Array:
        """Writes each block once from time 0, and places copies. A `Repeat` has one a point."""
        if isinstance(step, Repeat):
            own = _Clock(len(self._channels), clock.points)
            table = self._write(step.steps, own)
            table = table[np.argsort(table[:, _POINT], kind="stable")]
            sizes = np.bincount(table[:, _POINT].astype(int), minlength=clock.points)
            counts = np.broadcast_to(step.count, clock.points).astype(int)
            clocks, chosen = [own], np.repeat(np.arange(clock.points), counts)
        else:
            clocks = [_Clock(len(self._channels), 1) for _ in step.blocks]
            tables = [self._write(*each) for each in zip(step.blocks, clocks, strict=True)]
            table, sizes = np.concatenate(tables), np.array([len(each) for each in tables])
            counts = np.array([len(each) for each in step.indices])
            chosen = np.concatenate(step.indices).astype(int)
        # Each channel's shift, and then the time, that the copies so far have added up to.
        each = np.hstack([np.vstack([own.shift_rad, own.free_ns.max(axis=0)]) for own in clocks])
        so_far = np.zeros((len(each), len(chosen) + 1))
        np.cumsum(each[:, chosen], axis=1, out=so_far[:, 1:])
        before, after = so_far[:, counts.cumsum() - counts], so_far[:, counts.cumsum()]

        copy = np.repeat(np.arange(len(chosen)), sizes[chosen])
        pulses = table[(sizes.cumsum() - sizes)[chosen][copy] + places_in_runs(sizes[chosen])]
        point = pulses[:, _POINT] = np.repeat(np.arange(clock.points), counts)[copy]
        channel = pulses[:, _CHANNEL].astype(int)
        pulses[:, _START] += so_far[-1, copy] + (clock.free_ns[held[0]] - before[-1])[point]
        pulses[:, _PHASE] += so_far[channel, copy] + (clock.shift_rad - before[:-1])[channel, point]
        clock.shift_rad += (after - before)[:-1]
        clock.free_ns[held] += (after - before)[-1]
        return np.asarray(pulses)


def places_in_runs(lengths: Indices) -> Indices:
    """0, 1, 2, 0, 1 for runs of 3 and 2."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths))


def _cut(pulses: Array, shapes: list[Shape], begin_ns: Array, end_ns: Array) -> Schedule:
    # The points are laid end to end, with a silence before each chord and at each point's end.
    points, span_ns = len(end_ns), np.ceil(end_ns.max()) + 1 + SETTLED_NS
    starts_ns = pulses[:, _POINT] * span_ns + pulses[:, _START]
    order = np.lexsort((pulses[:, _CHANNEL], starts_ns.round(_DECIMALS)))
    pulses, starts_ns = pulses[order], starts_ns[order]
    busy_until_ns = np.append(-1, np.maximum.accumulate(starts_ns + pulses[:, _DURATION]))
    # A flux pulse that starts within the falling edge of another is part of its chord.
    is_flux = pulses[:, _CARRIER] == 0
    apart_ns = SETTLED_NS * (is_flux & np.append(False, is_flux[:-1])) - 10.0**-_DECIMALS
    firsts = np.flatnonzero(starts_ns > busy_until_ns[:-1] + apart_ns)
    chords, chord, phases_rad = _distinct(pulses, firsts, shapes)
    if any(0 in each.carriers_ghz and not each.is_flux for each in chords):
        raise InstrumentError("the twin cannot drive a pair during one of its flux pulses")

    origins_ns = np.arange(points) * span_ns
    from_ns = np.sort(np.append(busy_until_ns[np.append(firsts, -1)[1:]], origins_ns + begin_ns))
    until_ns = np.sort(np.append(starts_ns[firsts], origins_ns + end_ns))
    gaps_ns = (until_ns - from_ns).round(_DECIMALS)
    silences_ns, silence = np.unique(gaps_ns[gaps_ns > 0], return_inverse=True)

    times_ns = np.append(starts_ns[firsts], from_ns[gaps_ns > 0])
    order = np.argsort(times_ns, kind="stable")
    return Schedule(
        points,
        chords + [Chord(duration_ns) for duration_ns in silences_ns.tolist()],
        (times_ns[order] // span_ns).astype(int),
        np.append(chord, len(chords) + silence)[order],
        np.vstack([phases_rad, np.zeros((len(silence), 2))])[order],
    )


def _distinct(
    pulses: Array, firsts: Indices, shapes: list[Shape]
) -> tuple[list[Chord], Indices, Array]:
    """The distinct chords of those that begin at `firsts`, which each is, and its two phases."""
    ends = np.append(firsts, len(pulses))[1:]
    first, carrier_ghz = np.repeat(firsts, ends - firsts), pulses[:, _CARRIER]
    phase_rad = pulses[:, _PHASE] - TWO_PI * carrier_ghz * pulses[first, _START]
    others = np.where(carrier_ghz != carrier_ghz[first], np.arange(len(pulses)), len(pulses))
    seconds = np.minimum.reduceat(others, firsts)
    seconds = np.where(seconds < ends, seconds, firsts)
    second = np.repeat(seconds, ends - firsts)
    relative_rad = (
        phase_rad - phase_rad[np.where(carrier_ghz == carrier_ghz[second], second, first)]
    )

    tones = pulses[:, _START:].copy()
    tones[:, 0] = (pulses[:, _START] - pulses[first, _START]).round(_DECIMALS)
    # Wrapped away from 0 and π, which are common and would round either way.
    tones[:, 1] = ((relative_rad + 1) % TWO_PI - 1).round(_DECIMALS) + 0.0
    # Sorting one hash a chord is many times faster than sorting rows.
    bits = tones.view(np.uint64)
    hashes = (bits ^ bits >> 32) @ _HASHING
    hashes = np.add.reduceat((hashes ^ hashes >> 32) * _HASHING[0], firsts)
    _, examples, chord = np.unique(hashes, return_index=True, return_inverse=True)
    chords = []
    for at in examples:
        rows = tones[firsts[at] : ends[at]].tolist()
        own = [Tone._make((*r[:2], int(r[2]), *r[3:-1], shapes[int(r[-1])])) for r in rows]
        chords.append(Chord(max(tone.start_ns + tone.duration_ns for tone in own), tuple(own)))
    return chords, chord, np.column_stack([phase_rad[firsts], phase_rad[seconds]])
