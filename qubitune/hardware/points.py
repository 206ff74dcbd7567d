"""Programs of one drive line and one measurement, written out point by point."""

from typing import NamedTuple

from qubitune.hardware.program import (
    Program,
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


def points_of(program: Program) -> list[Point]:
    return [_point(shot) for shot in shots_of(program)]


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
