"""Plays uploads on QuEL-1 boxes, as the wave chunks and capture settings of Qubex's driver.

Qubex's own schedules would upload every rest as samples, and play at its stored frequencies.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from qubex.backend.quel1.compat.parallel_action_builder import build_parallel_multi_action
from qxdriver_quel1 import driver

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Port
from qubitune.hardware.qubex.bands import NYQUIST_GHZ, quel1_drive_reach_ghz
from qubitune.hardware.qubex.playing.boxes import (
    Boxes,
    Captured,
    carriers_of,
    nothing_playing,
    out_of_reach,
)
from qubitune.hardware.qubex.playing.layout import Line, Point, Train, Tuning, pumped_spans
from qubitune.hardware.qubex.playing.packing import Track, Upload
from qubitune.hardware.qubex.playing.quel1_captures import SAMPLE_NS, Capture
from qubitune.hardware.qubex.playing.quel1_ports import Oscillators
from qubitune.hardware.qubex.playing.quel1_waves import BLOCK, WORD, Copies, end_of, wave_sequence
from qubitune.hardware.qubex.pulses import Samples, sampled

_Centres = dict[Any, tuple[float, ...]]
_Waves = dict[Any, list[Copies]]


class _Line(NamedTuple):
    label: str
    output: Oscillators
    input: Oscillators | None = None
    unit: int = 0
    """The input's capture unit, or the channel of a cross-resonance line."""


class Quel1(Boxes):
    def read_settings(self) -> None:
        self._system = self.lab.backend_controller.quel1system
        self._lines: dict[Line, _Line] = {}

    def tuning(self, point: Point, retunes: bool) -> Tuning:
        by_port: dict[Oscillators, set[float]] = {}
        for line, carriers_ghz in carriers_of(point).items():
            label, output, _, channel = self._line(*line)
            if line.toward:
                for ghz in carriers_ghz:
                    if not abs(ghz - output.centre_ghz(channel)) < NYQUIST_GHZ:
                        raise out_of_reach(ghz, label, output.centre_ghz(channel))
                continue
            by_port.setdefault(output, set()).update(carriers_ghz)
            for ghz in () if retunes else carriers_ghz:
                if output.centre_for(ghz) != output.centre_ghz():
                    raise out_of_reach(ghz, label, output.centre_ghz())
        wanted = ((output, output.centres_for(own)) for output, own in by_port.items())
        return frozenset((output, at) for output, at in wanted if at != (output.centre_ghz(),))

    def play(self, upload: Upload) -> Captured:
        centres, captures = dict(upload.tuning), dict[str, Capture]()
        with ExitStack() as undo:
            with nothing_playing("the upload"):
                settings = [s for t in upload.tracks for s in self._settings(t, centres, captures)]
                generators = [each for each in settings if isinstance(each, driver.AwgSetting)]
                boxes = sorted({each.awg.box for each in generators})
                self.lab.backend_controller.initialize_awg_and_capunits(boxes)
                self._retune(centres, list(captures), undo)
                undo.callback(self._free_memory, generators)
                action, _ = build_parallel_multi_action(
                    system=self._system,
                    settings=settings,
                    action_builder=driver.Action.build,
                    logger=logging.getLogger("qubex"),
                )
            _, data = action.action()
        captured = {}
        for qubit, capture in captures.items():
            _, _, port, runit = self._line(Port.READOUT, qubit)
            assert port is not None
            values = capture.values(data[port.box, port.port, runit])
            captured[qubit] = values.conj() if port.sign < 0 else values
        return captured

    def configure(self, qubit: str) -> None:
        controller, manager = self.lab.backend_controller, self.lab.system_manager
        try:
            self.reload_files()
            system, mux = self.lab.experiment_system, self.mux(qubit)
            outputs = [self.target(port, qubit).channel.port for port in (Port.DRIVE, Port.READOUT)]
            outputs += [port for own, port in system.wiring_info.pump if own.index == mux.index]
            receiver = system.get_qubit_port_set(self.label(qubit)).read_in_port
            # Not Qubex's `push`, which only logs a port that fails.
            for port in (receiver, *outputs):
                with nothing_playing(f"configuring {port.id}"):
                    _configure_port(controller, port, port is receiver)
        finally:
            manager.pull(self.lab.box_ids)
            self.read_settings()

    def _line(self, port: Port, qubit: str, toward: str | None = None) -> _Line:
        if (key := Line(port, qubit, toward)) not in self._lines:
            target = self.target(*key)
            line = _Line(target.label, Oscillators.of(self._system, target.channel.port))
            if toward:
                line = line._replace(unit=target.channel.number)
            elif port is Port.DRIVE:
                channels, mode = target.channel.port.n_channels, self.lab.configuration_mode
                output = replace(line.output, reach_ghz=quel1_drive_reach_ghz(channels, mode))
                line = line._replace(output=output)
            else:
                unit = self.lab.experiment_system.get_cap_target(target.label).channel
                receiver = Oscillators.of(self._system, unit.port, line.output.sign)
                if receiver.box != line.output.box:
                    raise InstrumentError("a readout line must start and end at the same box")
                line = line._replace(input=receiver, unit=unit.number)
            self._lines[key] = line
        return self._lines[key]

    def _settings(
        self, track: Track, centres: _Centres, captures: dict[str, Capture]
    ) -> Iterator[Any]:
        """Also notes the capture of each qubit that is heard."""
        waves: _Waves = {}
        for line, trains in track.trains.items():
            self._drive(line, trains, centres, waves)
        windows = {qubit: self._readout(track, qubit, centres, waves) for qubit in track.probes}
        captures |= {qubit: windows[qubit] for qubit in track.heard}
        for pump, amplitude, probes in self.pumps(track):
            output = Oscillators.of(self._system, pump.channel.port)
            offset_ghz = pump.frequency - output.centre_ghz()
            for at_ns, length_ns in pumped_spans(probes, self.form):
                samples = sampled(self.form.shape, length_ns, 0.0, SAMPLE_NS, offset_ghz)
                self._add(waves, output, 0, samples, [at_ns], [amplitude])

        # In whole blocks, every oscillator comes back to its phase.
        ends = [*map(end_of, waves.values()), *(each.end for each in windows.values())]
        period = max(round(track.period_ns / SAMPLE_NS), *ends)
        period += -period % BLOCK
        for awg, copies in waves.items():
            yield driver.AwgSetting(awg, wave_sequence(copies, period, track.repeats))
        for qubit in track.heard:
            _, output, port, runit = self._line(Port.READOUT, qubit)
            assert port is not None
            unit = driver.RunitId(port.box, port.port, runit)
            yield driver.RunitSetting(unit, captures[qubit].parameters(period))
            yield driver.TriggerSetting(driver.AwgId(output.box, output.port, 0), port.port)

    def _drive(
        self, line: Line, trains: list[tuple[float, Train]], centres: _Centres, waves: _Waves
    ) -> None:
        _, output, _, usual = self._line(*line)
        own = centres.get(output, (output.centre_ghz(usual),))
        # Qubex's tones have their phase at the first sample after the skew. A gate's two tones
        # have different oscillators, so any other origin would turn one against the other.
        lag_ns = 0.5 * SAMPLE_NS
        for at_ns, train in trains:
            pulse, ghz = train.pulse, float(train.pulse.frequency_ghz)
            place = own.index(output.centre_for(ghz)) if len(own) > 1 else 0
            form, offset_ghz = (pulse.shape, float(pulse.duration_ns)), ghz - own[place]
            samples = sampled(*form, float(pulse.beta), SAMPLE_NS, offset_ghz)
            phases_rad = train.phases_at(at_ns, own[place]) + 2 * np.pi * offset_ghz * lag_ns
            factors = pulse.amplitude * np.exp(1j * phases_rad)
            self._add(waves, output, usual + place, samples, at_ns + train.starts_ns, factors)

    def _readout(self, track: Track, qubit: str, centres: _Centres, waves: _Waves) -> Capture:
        _, output, port, runit = self._line(Port.READOUT, qubit)
        assert port is not None
        (centre_ghz,) = centres.get(output, (output.centre_ghz(),))
        heard_ghz = port.centre_ghz(runit) + centre_ghz - output.centre_ghz()
        parameters, mux = self.lab.experiment_system.control_params, self.mux(qubit).index
        delay_words, baseband_ghz = parameters.capture_delay_word[mux], []
        for at_ns, probe in track.probes[qubit]:
            offset_ghz = probe.frequency_ghz - centre_ghz
            samples = sampled(self.form.shape, probe.duration_ns, 0.0, SAMPLE_NS, offset_ghz)
            # As in Qubex, a tone's phase is zero at the first sample of its window.
            lag_ns = (delay_words * WORD + 0.5) * SAMPLE_NS
            factor = probe.amplitude * np.exp(2j * np.pi * offset_ghz * lag_ns)
            self._add(waves, output, 0, samples, [at_ns], [factor])
            baseband_ghz.append(port.sign * (probe.frequency_ghz - heard_ghz))
        delay_blocks = parameters.get_capture_delay(mux)
        return Capture(track, track.probes[qubit], baseband_ghz, delay_blocks, delay_words)

    def _add(
        self,
        waves: _Waves,
        output: Oscillators,
        channel: int,
        samples: Samples,
        starts_ns: Any,
        factors: Any,
    ) -> None:
        database = self.lab.backend_controller.qubecalib.sysdb
        skew = database.skew.get(output.box, 0)
        skew += database.port_skew.get(output.box, {}).get(output.port, 0)
        starts = np.rint(np.divide(starts_ns, SAMPLE_NS)).astype(np.int64) + skew
        # Our convention is that of a lower sideband.
        if output.sign > 0:
            samples, factors = samples.conj(), np.conj(factors)
        copies = Copies(samples, starts, np.asarray(factors))
        waves.setdefault(driver.AwgId(output.box, output.port, channel), []).append(copies)

    def _retune(self, centres: _Centres, measured: list[str], undo: ExitStack) -> None:
        boxes = self._system.box
        for output, own in centres.items():
            output.move_output(boxes[output.box], own, undo)
        lines = (self._line(Port.READOUT, qubit) for qubit in measured)
        for output, port in {line.output: line.input for line in lines}.items():
            if port and output in centres:
                port.move_input(boxes[port.box], centres[output][0] - output.centre_ghz(), undo)

    def _free_memory(self, generators: list[Any]) -> None:
        """Or the largest of each of the 16 chunks would stay, and fill a generator's memory."""
        for name, port, channel in (each.awg for each in generators):
            box = self._system.box[name]
            for wave in box.get_names_of_wavedata(port, channel):
                if wave.startswith(f"p{port}_c{channel}_chunk_"):
                    box.delete_wavedata(port, channel, wave)


def _configure_port(controller: Any, port: Any, is_input: bool) -> None:
    where = {"box_name": port.box_id, "port": port.number}
    mixer = {
        n: getattr(port, n, None) for n in ("vatt", "sideband", "fullscale_current", "rfswitch")
    }
    controller.config_port(**where, lo_freq_hz=port.lo_freq, cnco_freq_hz=port.cnco_freq, **mixer)
    for unit in port.channels:
        if is_input:
            controller.config_runit(**where, runit=unit.number, fnco_freq_hz=unit.fnco_freq)
        else:
            controller.config_channel(**where, channel=unit.number, fnco_freq_hz=unit.fnco_freq)
