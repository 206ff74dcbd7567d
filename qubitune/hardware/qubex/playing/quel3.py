"""Plays uploads on QuEL-3 boxes, as the fixed timelines that Qubex's controller takes.

Qubex's own schedules would hold every rest as an array, and each line to one frequency.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from qubex.backend import BackendExecutionRequest, quel3

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Port, Shape
from qubitune.hardware.qubex.playing.boxes import (
    Boxes,
    Captured,
    carriers_of,
    nothing_playing,
    out_of_reach,
    tile_ghz,
)
from qubitune.hardware.qubex.playing.layout import Line, Point, Tuning, pumped_spans
from qubitune.hardware.qubex.playing.packing import Track, Upload
from qubitune.hardware.qubex.playing.quel3_trigger import idle_until_triggered
from qubitune.hardware.qubex.pulses import sampled

_DRIVE_NS, _READOUT_NS = 0.4, 0.8
_TILE_GHZ = 0.375
_LONGEST_WAVEFORM = 65_536
# Qubex lengthens the wait between repeats by up to two of these.
_TRIGGER_GRID_NS = 102.4


class Quel3(Boxes):
    def read_settings(self) -> None:
        deployed = self.lab.backend_controller.get_instrument_configuration().instruments
        self._instruments = {each.alias: each for each in deployed}
        self._labels: dict[Line, str] = {}

    def tuning(self, point: Point, retunes: bool) -> Tuning:
        moved: list[tuple[Hashable, tuple[float, ...]]] = []
        for line, carriers_ghz in carriers_of(point).items():
            # Qubex itself refuses to play a line that has no instrument.
            if (own := self._instruments.get(self._label(*line))) is None:
                continue
            low_ghz, high_ghz = own.frequency_range_min_hz / 1e9, own.frequency_range_max_hz / 1e9
            usual_ghz = (low_ghz + high_ghz) / 2
            if beyond := [f for f in carriers_ghz if not low_ghz - 1e-9 <= f <= high_ghz + 1e-9]:
                if not retunes:
                    raise out_of_reach(beyond[0], own.alias, usual_ghz)
                tiles_ghz = [tile_ghz(ghz, usual_ghz, _TILE_GHZ) for ghz in carriers_ghz]
                span_ghz = min(tiles_ghz) - _TILE_GHZ / 2, max(tiles_ghz) + _TILE_GHZ / 2
                moved.append((own.alias, span_ghz))
        return frozenset(moved)

    def play(self, upload: Upload) -> Captured:
        (track,) = upload.tracks
        with ExitStack() as undo:
            with nothing_playing("the upload"):
                moved = self._moved(upload.tuning)
                payload = self._payload(track, self._instruments | moved)
                self._retune(moved, undo)
            controller = self.lab.backend_controller
            with idle_until_triggered(controller.session_manager):
                request = BackendExecutionRequest(payload=payload)
                data = controller.execute_sync(request=request).data
        captured = {}
        for qubit in track.heard:
            label, probes = self._label(Port.READOUT, qubit), track.probes[qubit]
            rows = [np.asarray(row) for row in data[label]]
            if not all(row.size for row in rows):
                raise InstrumentError(f"{label} returned no data for some of its windows")
            for at, (_, probe) in enumerate(probes if track.raw else ()):
                offset_ghz = probe.frequency_ghz - payload.fixed_timelines[label].frequency_hz / 1e9
                length_ns = rows[at].shape[-1] * _READOUT_NS
                rows[at] = rows[at] @ sampled(Shape.SQUARE, length_ns, 0.0, _READOUT_NS, offset_ghz)
            captured[qubit] = np.array(rows).reshape(len(probes), -1)
        return captured

    def configure(self, qubit: str) -> None:
        try:
            self.reload_files()
            ports = [self.target(port, qubit).channel.port for port in (Port.DRIVE, Port.READOUT)]
            pumps, mux = self.lab.experiment_system.wiring_info.pump, self.mux(qubit)
            ports += [port for own, port in pumps if own.index == mux.index]
            names = {port.id for port in ports}
            labels = [n for n, each in self.lab.targets.items() if each.channel.port.id in names]
            boxes = sorted({port.box_id for port in ports})
            self.lab.system_manager.push(boxes, target_labels=labels, confirm=False)
        finally:
            # A deployment that fails makes Qubex forget the instruments of all its ports.
            self.lab.backend_controller.refresh_instrument_cache(unit_labels=self.lab.box_ids)
            self.read_settings()

    def _label(self, port: Port, qubit: str, toward: str | None = None) -> str:
        if (key := Line(port, qubit, toward)) not in self._labels:
            self._labels[key] = self.target(*key).label
        return self._labels[key]

    def _payload(self, track: Track, instruments: dict[str, Any]) -> Any:
        library, lines = _Library(), dict[str, tuple[float, list[Any], list[Any]]]()
        centres_ghz = {
            line: _middle(float(train.pulse.frequency_ghz) for _, train in trains)
            for line, trains in track.trains.items()
        }
        # As in Qubex's gate, the two instruments stand at one frequency, and so stay in phase.
        centres_ghz |= {
            Line(Port.DRIVE, k.toward): ghz for k, ghz in centres_ghz.items() if k.toward
        }
        for line, trains in track.trains.items():
            centre_ghz = centres_ghz[line]
            events: list[Any] = []
            for at_ns, train in trains:
                pulse = train.pulse
                form = pulse.shape, float(pulse.duration_ns), float(pulse.beta)
                parts = library.parts(*form, float(pulse.frequency_ghz) - centre_ghz)
                phases_deg = np.degrees(train.phases_at(at_ns, centre_ghz)) % 360
                starts_ns = at_ns + train.starts_ns
                events += _events(parts, float(pulse.amplitude), starts_ns, phases_deg)
            lines[self._label(*line)] = centre_ghz, events, []
        end_ns = 0.0
        for qubit, probes in track.probes.items():
            label, centre_ghz = self._label(Port.READOUT, qubit), probes[0][1].frequency_ghz
            if track.raw and (own := instruments.get(label)):
                # The cable turns the phase with the oscillator, so all pieces share one setting.
                centre_ghz = (own.frequency_range_min_hz + own.frequency_range_max_hz) / 2e9
            delays_ns = self.lab.experiment_system.control_params.capture_delay
            delay_ns = delays_ns.get(self.mux(qubit).index) or 0.0
            events, windows = [], list[Any]()
            for at_ns, probe in probes:
                offset_ghz = probe.frequency_ghz - centre_ghz
                parts = library.parts(self.form.shape, probe.duration_ns, 0.0, offset_ghz, True)
                events += _events(parts, probe.amplitude, [at_ns], [0.0])
                window = str(len(windows)), at_ns + delay_ns, probe.window_ns
                windows.append(quel3.Quel3CaptureWindow(*window))
            end_ns = max(end_ns, windows[-1].start_offset_ns + windows[-1].length_ns)
            lines[label] = centre_ghz, events, windows if qubit in track.heard else []
        for pump, amplitude, probes in self.pumps(track):
            events = []
            for at_ns, length_ns in pumped_spans(probes, self.form):
                parts = library.parts(self.form.shape, length_ns, 0.0, 0.0)
                events += _events(parts, amplitude, [at_ns], [0.0])
            lines[pump.label] = pump.frequency, events, []
        return quel3.Quel3ExecutionPayload(
            waveform_library=library.waveforms,
            fixed_timelines={
                label: quel3.Quel3FixedTimeline(tuple(events), tuple(windows), end_ns, ghz * 1e9)
                for label, (ghz, events, windows) in lines.items()
            },
            n_iterations=track.repeats,
            shot_interval_ns=max(track.period_ns - end_ns - _TRIGGER_GRID_NS, 1.0),
            capture_mode=_capture_mode(track),
        )

    def _moved(self, tuning: Tuning) -> dict[str, Any]:
        return {
            str(alias): self._instruments[str(alias)].model_copy(
                update={"frequency_range_min_hz": low * 1e9, "frequency_range_max_hz": high * 1e9}
            )
            for alias, (low, high) in tuning
        }

    def _retune(self, moved: dict[str, Any], undo: ExitStack) -> None:
        # Deploying replaces all the instruments of a port.
        if ports := {each.port_id for each in moved.values()}:
            usual = {name: e for name, e in self._instruments.items() if e.port_id in ports}
            undo.callback(self._deploy, list(usual.values()))
            self._deploy(list((usual | moved).values()))

    def _deploy(self, instruments: list[Any]) -> None:
        configuration = quel3.InstrumentConfiguration(instruments=tuple(instruments))
        self.lab.backend_controller.deploy_instruments(configuration=configuration)


_Parts = list[tuple[str, float, float]]
"""Of one pulse: each waveform's name, its start within the pulse, and its gain."""


class _Library:
    def __init__(self) -> None:
        self.waveforms: dict[str, Any] = {}
        self._known: dict[Hashable, _Parts] = {}

    def parts(
        self, shape: Shape, duration_ns: float, beta: float, offset_ghz: float, read: bool = False
    ) -> _Parts:
        key = shape, duration_ns, beta, offset_ghz, read
        if key not in self._known:
            samples = sampled(shape, duration_ns, beta, _DRIVE_NS, 0.0 if read else offset_ghz)
            sample_ns = _READOUT_NS if read else _DRIVE_NS
            if read:  # Qubex halves a readout pulse's rate by averaging.
                tone = sampled(Shape.SQUARE, duration_ns, 0.0, _READOUT_NS, offset_ghz)
                samples = samples.reshape(-1, 2).mean(axis=1) * tone
            # The client refuses a waveform over 1, even by a rounding error.
            gain, self._known[key] = float(np.abs(samples).max()) * (1 + 1e-12), []
            for at in range(0, len(samples), _LONGEST_WAVEFORM):
                name, part = str(len(self.waveforms)), samples[at : at + _LONGEST_WAVEFORM] / gain
                self.waveforms[name] = quel3.Quel3Waveform(part, sample_ns)
                self._known[key].append((name, at * sample_ns, gain))
        return self._known[key]


def _events(parts: _Parts, amplitude: float, starts_ns: Any, phases_deg: Any) -> Iterator[Any]:
    playings = list(zip(np.ravel(starts_ns).tolist(), np.ravel(phases_deg).tolist(), strict=True))
    for name, within_ns, gain in parts:
        scale = min(abs(amplitude) * gain, 1.0)
        for at_ns, degrees in playings:
            degrees = (degrees + 180 * (amplitude < 0)) % 360
            yield quel3.Quel3WaveformEvent(name, at_ns + within_ns, scale, degrees)


def _middle(frequencies_ghz: Iterable[float]) -> float:
    distinct = set(frequencies_ghz)
    return (min(distinct) + max(distinct)) / 2


def _capture_mode(track: Track) -> Any:
    modes = quel3.Quel3CaptureMode
    if track.raw:
        return modes.RAW_WAVEFORMS if track.single_shot else modes.AVERAGED_WAVEFORM
    return modes.VALUES_PER_ITER if track.single_shot else modes.AVERAGED_VALUE
