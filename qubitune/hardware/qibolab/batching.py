"""Sorts points into as few executions as a controller allows.

Points of one form become one sequence under hardware sweepers. The rest are written out, with
an execution for each set of frequencies, since Qibolab holds those in the channels' settings.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.points import Pause, Point, Pulse, Row
from qubitune.hardware.program import Shape
from qubitune.hardware.qibolab.controllers import Controller

# Fewer points are not worth loading an execution of their own; more events need too many sweepers.
_LEAST_SWEPT_POINTS = 8
_MOST_SWEPT_EVENTS = 8

DRIVE, READOUT = -1, -2
"""In place of an event's index: the drive channel, and the readout with the wait before it."""


class Knob(NamedTuple):
    target: str
    event: int
    parameter: str
    """Qibolab's name for it."""


class Batch(NamedTuple):
    rows: list[int]
    swept: dict[Knob, NDArray[np.float64]]
    """A value for each row. Empty if each row is a sequence of its own."""


def batches_of(rows: Sequence[Row], controller: Controller) -> Iterator[Batch]:
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        alike[_timing(row), *((t, _form(point)) for t, point in row.points.items())].append(index)
    written_out: dict[Hashable, list[int]] = defaultdict(list)
    for members in alike.values():
        if swept := _swept(rows, members, controller):
            yield swept
            continue
        for index in members:
            written_out[_timing(rows[index]), _frequencies(rows[index])].append(index)
    for members in written_out.values():
        yield from (Batch(part, {}) for part in _fitting(rows, sorted(members), controller))


def _timing(row: Row) -> Hashable:
    return row.shots, row.rest_ns, row.single_shot


def _frequencies(row: Row) -> Hashable:
    return tuple((t, point.carrier_ghz, point.readout_ghz) for t, point in row.points.items())


def _form(point: Point) -> Hashable:
    """All that no sweeper can change. A shaped pulse is a list of samples, so its length is."""
    events = tuple(
        isinstance(e, Pulse) and (e.shape is Shape.SQUARE or (e.shape, e.duration_ns, e.beta))
        for e in point.events
    )
    return events, point.readout_amplitude, point.readout_ns


def _settings(row: Row) -> dict[Knob, float]:
    settings = {}
    for target, point in row.points.items():
        settings[Knob(target, DRIVE, "frequency")] = point.carrier_ghz or 0.0
        settings[Knob(target, READOUT, "frequency")] = point.readout_ghz
        settings[Knob(target, READOUT, "duration")] = point.drive_ns
        for index, event in enumerate(point.events):
            settings[Knob(target, index, "duration")] = event.duration_ns
            if not isinstance(event, Pause):
                settings[Knob(target, index, "amplitude")] = event.amplitude
                settings[Knob(target, index, "relative_phase")] = event.phase_rad
    return settings


def _swept(rows: Sequence[Row], members: list[int], controller: Controller) -> Batch | None:
    longest = max(len(point.events) for point in rows[members[0]].points.values())
    if len(members) < _LEAST_SWEPT_POINTS or longest > _MOST_SWEPT_EVENTS:
        return None
    if len(list(_fitting(rows, members, controller))) > 1:
        return None
    table = np.array([list(_settings(rows[index]).values()) for index in members])
    columns = zip(_settings(rows[members[0]]), table.T, strict=True)
    swept = {knob: values for knob, values in columns if np.ptp(values) > 0}
    if not controller.can_sweep([(knob.parameter, values) for knob, values in swept.items()]):
        return None
    return Batch(members, swept)


def _fitting(
    rows: Sequence[Row], members: list[int], controller: Controller
) -> Iterator[list[int]]:
    """Parts whose pulses fit the waveform memory, as if all qubits shared one."""
    part: list[int] = []
    held: set[Pulse] = set()
    for index in members:
        events = (event for point in rows[index].points.values() for event in point.events)
        own = {e._replace(frequency_ghz=0, phase_rad=0) for e in events if isinstance(e, Pulse)}
        if part and sum(pulse.duration_ns for pulse in held | own) > controller.waveform_memory_ns:
            yield part
            part, held = [], set()
        part.append(index)
        held |= own
    yield part
