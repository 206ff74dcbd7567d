"""Programs written out point by point, for a control stack that has no loops or tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import (
    Play,
    Program,
    Readings,
    Repeat,
    Shape,
    ShiftPhase,
    Step,
    Sweep,
    Swept,
    Wait,
)


class Pulse(NamedTuple):
    """Its phase includes every earlier shift, and lies in 0 to 2π."""

    frequency_ghz: float
    amplitude: float
    duration_ns: float
    shape: Shape
    phase_rad: float
    beta: float


class Pause(NamedTuple):
    duration_ns: float


class Point(NamedTuple):
    """One shot on one qubit. No event is empty, and no pause follows another."""

    events: tuple[Pulse | Pause, ...]
    readout_ghz: float
    readout_amplitude: float
    readout_ns: float

    @property
    def drive_ns(self) -> float:
        return sum(event.duration_ns for event in self.events)

    @property
    def carrier_ghz(self) -> float | None:
        """Of its first pulse, and so of all on a backend that declares one carrier."""
        return next((e.frequency_ghz for e in self.events if isinstance(e, Pulse)), None)


class Row(NamedTuple):
    """One point of each program that has one left. They share the most shots and longest rest."""

    points: Mapping[str, Point]
    shots: int
    rest_ns: float
    single_shot: bool


RowData = Mapping[str, NDArray[np.complex128]]
"""For each target of a row, the mean, or every shot if the row is `single_shot`."""


def points_of(program: Program) -> list[Point]:
    return [_point(sweep, index) for sweep in program.sweeps for index in range(sweep.points)]


def rows_of(programs: Mapping[str, Program]) -> list[Row]:
    """For playing several qubits at once, on a backend that does not interleave shots."""
    rows = []
    for together in zip_longest(*map(points_of, programs.values())):
        points = {t: point for t, point in zip(programs, together, strict=True) if point}
        playing = [programs[target] for target in points]
        shots, rest_ns = max(p.shots for p in playing), max(p.rest_ns for p in playing)
        rows.append(Row(points, shots, rest_ns, any(p.single_shot for p in playing)))
    return rows


def readings_of(programs: Mapping[str, Program], data: Sequence[RowData]) -> dict[str, Readings]:
    """From the data of `rows_of(programs)`, in that order."""
    readings = {}
    for target, program in programs.items():
        own = [row[target] for row in data if target in row]
        values = [iq[: program.shots] if program.single_shot else iq.mean() for iq in own]
        readings[target] = program.by_sweep(np.array(values))
    return readings


def _point(sweep: Sweep, index: int) -> Point:
    def at(value: Swept) -> float:
        return float(value[index] if isinstance(value, np.ndarray) else value)

    events: list[Pulse | Pause] = []
    shift_rad = 0.0
    for step in _unrolled(sweep.steps, index):
        if isinstance(step, ShiftPhase):
            shift_rad = (shift_rad + at(step.angle_rad)) % math.tau
        elif (duration_ns := at(step.duration_ns)) == 0:
            continue
        elif isinstance(step, Play):
            phase_rad = (shift_rad + at(step.phase_rad)) % math.tau
            tone = at(step.frequency_ghz), at(step.amplitude)
            events.append(Pulse(*tone, duration_ns, step.shape, phase_rad, at(step.beta)))
        elif events and isinstance(events[-1], Pause):
            events[-1] = Pause(events[-1].duration_ns + duration_ns)
        else:
            events.append(Pause(duration_ns))
    read = sweep.measure
    return Point(tuple(events), at(read.frequency_ghz), at(read.amplitude), read.duration_ns)


def _unrolled(steps: tuple[Step, ...], index: int) -> Iterator[Play | Wait | ShiftPhase]:
    for step in steps:
        if isinstance(step, Play | Wait | ShiftPhase):
            yield step
        elif isinstance(step, Repeat):
            count = step.count[index] if isinstance(step.count, np.ndarray) else step.count
            yield from list(_unrolled(step.steps, index)) * int(count)
        else:
            for block in step.indices[index]:
                yield from _unrolled(step.blocks[block], index)
