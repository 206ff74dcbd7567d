"""One batch of points as one call of `Platform.execute`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import qibolab
from numpy.typing import NDArray

from qubitune.hardware.points import Pause, Point, Pulse, Row, RowData
from qubitune.hardware.qibolab.batching import DRIVE, READOUT, Batch, Knob
from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.platforms import Lines, own_readout

_REST_STEP_NS = 4


class Execution:
    """Settings travel with the call, so the platform's own parameters stay as they are."""

    def __init__(
        self,
        platform: Any,
        lines: Mapping[str, Lines],
        controller: Controller,
        batch: Batch,
        rows: Sequence[Row],
    ) -> None:
        self._platform, self._lines, self._controller = platform, lines, controller
        self._swept, self._first = batch.swept, rows[batch.rows[0]]
        self._made: dict[tuple[str, Pulse], Any] = {}
        self._turned: dict[tuple[str, int], Any] = {}
        self._updates: dict[str, dict[str, object]] = {}
        self._readouts: list[dict[str, Any]] = []
        written = [self._first] if batch.swept else [rows[index] for index in batch.rows]
        self._sequences = [self._sequence(row) for row in written]
        self._sweepers = [s for each in batch.swept.items() if (s := self._sweeper(*each))]
        self._count = len(batch.rows)

    def play(self) -> list[RowData]:
        """In the order of the batch's rows."""
        row, modes = self._first, qibolab.AveragingMode
        results = self._platform.execute(
            self._sequences,
            [self._sweepers] if self._sweepers else [],
            nshots=row.shots,
            relaxation_time=math.ceil(row.rest_ns / _REST_STEP_NS) * _REST_STEP_NS,
            acquisition_type=qibolab.AcquisitionType.INTEGRATION,
            averaging_mode=modes.SINGLESHOT if row.single_shot else modes.CYCLIC,
            updates=[self._updates],
        )
        data = [
            {target: np.asarray(results[readout.id]) @ [1, 1j] for target, readout in own.items()}
            for own in self._readouts
        ]
        if not self._swept:
            return list(data)
        # Shots are the first axis, and the sweep is the last.
        return [{t: iq[..., point] for t, iq in data[0].items()} for point in range(self._count)]

    def _sequence(self, row: Row) -> Any:
        sequence, readouts = qibolab.PulseSequence(), {}
        for target, point in row.points.items():
            lines = self._lines[target]
            for index, event in enumerate(point.events):
                self._turned[target, index] = made = self._event(target, index, event)
                sequence.append((lines.drive, made))
            if point.events:
                self._turned[target, READOUT] = wait = qibolab.Delay(duration=point.drive_ns)
                sequence.append((lines.acquisition, wait))
            readouts[target] = self._readout(lines, point)
            sequence.append((lines.acquisition, readouts[target]))
            for channel, ghz in (
                (lines.drive, point.carrier_ghz),
                (lines.probe, point.readout_ghz),
            ):
                if channel and ghz:
                    self._updates[channel] = {"frequency": float(round(ghz * 1e9))}
        self._readouts.append(readouts)
        return sequence

    def _event(self, target: str, index: int, event: Pulse | Pause) -> Any:
        if isinstance(event, Pause):
            return qibolab.Delay(duration=event.duration_ns - self._controller.delay_trim_ns)
        # Some drivers add a swept phase to the pulse's own, and others replace it.
        if Knob(target, index, "relative_phase") in self._swept:
            event = event._replace(phase_rad=0.0)
        # A sweeper finds its pulse by identity, so only unswept pulses can be used twice.
        if self._swept or (target, event) not in self._made:
            lines = self._lines[target]
            self._made[target, event] = qibolab.Pulse(
                duration=event.duration_ns,
                amplitude=event.amplitude,
                envelope=lines.envelope(event.shape, event.duration_ns, event.beta),
                relative_phase=lines.phase_sign * event.phase_rad,
            )
        return self._made[target, event]

    def _readout(self, lines: Lines, point: Point) -> Any:
        """At the lab's own length, its own envelope and integration weights are kept."""
        own = own_readout(self._platform, lines)
        if own and own.probe.duration == point.readout_ns:
            probe = own.probe.new().model_copy(update={"amplitude": point.readout_amplitude})
            return own.new().model_copy(update={"probe": probe})
        self._updates[lines.acquisition] = {"kernel": None}
        shape = qibolab.Rectangular()
        return qibolab.Readout.from_probe(
            qibolab.Pulse(
                duration=point.readout_ns, amplitude=point.readout_amplitude, envelope=shape
            )
        )

    def _sweeper(self, knob: Knob, values: NDArray[np.float64]) -> Any | None:
        lines, parameter = self._lines[knob.target], qibolab.Parameter[knob.parameter]
        if knob.parameter == "frequency":
            channel = lines.drive if knob.event == DRIVE else lines.probe
            hertz = values * 1e9
            return channel and qibolab.Sweeper(
                parameter=parameter, values=hertz, channels=[channel]
            )
        if knob.parameter == "relative_phase":
            values = lines.phase_sign * values
        pulses = [self._turned[knob.target, knob.event]]
        return qibolab.Sweeper(parameter=parameter, values=values, pulses=pulses)
