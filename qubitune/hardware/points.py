"""Programs of one drive line and one measurement, written out point by point."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import (
    Program,
    Readings,
    Shape,
)
from qubitune.hardware.timeline import Shot, shots_of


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
    return [_point(shot) for shot in shots_of(program)]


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


def _point(shot: Shot) -> Point:
    ((read_ns, read),) = shot.measurements
    events: list[Pulse | Pause] = []
    end_ns = 0.0
    for start_ns, play, phase_rad in shot.pulses:
        events += _pause(start_ns - end_ns)
        tone = float(play.frequency_ghz), float(play.amplitude), float(play.duration_ns)
        events.append(Pulse(*tone, play.shape, phase_rad, float(play.beta)))
        end_ns = start_ns + float(play.duration_ns)
    events += _pause(read_ns - end_ns)
    return Point(tuple(events), float(read.frequency_ghz), float(read.amplitude), read.duration_ns)


def _pause(duration_ns: float) -> list[Pause]:
    """The difference of two times has rounding errors, which must not show as a pause."""
    return [Pause(rounded_ns)] if (rounded_ns := round(duration_ns, 6)) else []
