"""A QuEL-3 server beneath the quelware client, with simulated qubits on its ports.

Requests and results are encoded as they are on the wire, so their size and the host's work on
them are real. The client's own sessions and drivers run above this.
"""

import copy
from contextlib import contextmanager
from itertools import count
from unittest import mock

import numpy as np
from quelware_client.core import AgentContainer, QuelwareClient
from quelware_client.testing.session_agent_mock import SessionAgentMock
from quelware_client.testing.worker_agent_mock import WorkerAgentMock
from quelware_core.entities import directives
from quelware_core.entities.instrument import FixedTimelineConfig, InstrumentInfo
from quelware_core.entities.port import PortInfo, PortRole
from quelware_core.entities.resource import ResourceCategory, ResourceInfo
from quelware_core.entities.result import ResultContainer
from quelware_core.entities.waveform.sampled import IqWaveform
from quelware_core.pb_converter.directive import directive_to_pb
from quelware_core.pb_converter.result import result_container_from_pb, result_container_to_pb

from tests.backends.qubex.stand_ins.tones import tone_in
from tests.support.sampled_chip import Burst, Probe

_MOST_REQUEST_BYTES, _MOST_WAVEFORM_SAMPLES, _SESSION_SECONDS = 4 * 2**20, 65_536, 30.0
_Mode = directives.CaptureMode


class Server:
    """`wiring` gives each qubit's drive and readout port, by the server's names for them."""

    def __init__(self, chip, meter, wiring, delay_ns):
        self.chip, self.meter, self.wiring, self.delay_ns = chip, meter, wiring, delay_ns
        self.played = []
        """Of each qubit in each upload: the arguments of `chip.play`."""
        self.before_playing = lambda: None
        self.broken_ports, self.instruments, self.loaded = set(), {}, {}
        self.refusals = set()
        """Each is a request's name and a port."""
        self._ports = sorted({port for ports in wiring.values() for port in ports})
        self._ids, self._triggered = count(), []

    @contextmanager
    def patched_in(self):
        with mock.patch("quelware_client.client.create_quelware_client", self._client):
            yield

    def settings(self):
        return {
            each.definition.alias: (each.port_id, copy.copy(each.definition.profile))
            for each in self.instruments.values()
        }

    def bursts_of(self, box, port):
        """In the last upload."""
        return [burst for line in self._lines(f"{box}:tx_p{port:02}") for burst in line.bursts()]

    def bursts_to(self, qubit):
        return [burst for line in self._lines(self.wiring[qubit][0]) for burst in line.bursts()]

    def _lines(self, port_id):
        return [self.loaded[k] for k in self._triggered if self.instruments[k].port_id == port_id]

    def _refuse(self, request, keys):
        if {(request, self.instruments[key].port_id) for key in keys} & self.refusals:
            raise ValueError("the timeline does not fit")

    def _client(self, *_, **__):
        agents = AgentContainer()
        agents.system_configuration, agents.trigger, agents.session = self, self, SessionAgentMock()
        return QuelwareClient(
            agents,
            resource_agent_factory=lambda unit: _Resources(self, unit),
            instrument_agent_factory=lambda _: self,
            worker_agent_factory=lambda _: WorkerAgentMock(),
            skip_lock_check=True,
        )

    def deploy(self, port_id, definitions, append):
        if port_id in self.broken_ports:
            raise RuntimeError(f"{port_id} does not answer")
        self.meter.retunings += 1
        if not append:
            self.instruments = {k: v for k, v in self.instruments.items() if v.port_id != port_id}
        reads = "trx" in port_id
        config = FixedTimelineConfig(800_000 if reads else 400_000, 16, 128 if reads else 256, 4)
        ids = (f"{port_id.partition(':')[0]}:instrument{number}" for number in self._ids)
        new = [InstrumentInfo(next(ids), port_id, each, config) for each in definitions]
        self.instruments |= {each.id: each for each in new}
        return new

    def resources(self):
        ports = [ResourceInfo(port, ResourceCategory.PORT) for port in self._ports]
        return ports + [ResourceInfo(key, ResourceCategory.INSTRUMENT) for key in self.instruments]

    def _result(self, key):
        line, info = self.loaded[key], self.instruments[key]
        if not line.timeline.capture_windows:
            return ResultContainer()
        qubit = str(int(info.definition.alias.rpartition("RQ")[2]))
        drive_port, readout_port = self.wiring[qubit]
        drives = self._lines(drive_port)
        period_ns, shots = line.timeline.length * line.sample_ns, line.timeline.iterations
        assert info.port_id == readout_port
        assert all(abs(d.timeline.length * d.sample_ns - period_ns) < 1e-3 for d in drives)

        raw = line.mode in (_Mode.RAW_WAVEFORMS, _Mode.AVERAGED_WAVEFORM)
        single = line.mode in (_Mode.RAW_WAVEFORMS, _Mode.VALUES_PER_ITER)
        events = sorted(line.timeline.events, key=lambda event: event.start_offset_samples)
        probes, units = [], []
        for window, event in zip(line.timeline.capture_windows, events, strict=True):
            start = window.start_offset_samples - round(self.delay_ns / line.sample_ns)
            samples, pulse = np.zeros(window.length_samples, complex), line.samples(event)
            at = event.start_offset_samples - start
            assert 0 <= at <= len(samples) - len(pulse), "a window misses its tone"
            samples[at : at + len(pulse)] = pulse
            tone = tone_in(samples)
            ghz = line.reached(tone.cycles_per_sample / line.sample_ns)
            when_ns = (start + tone.first) * line.sample_ns
            probes.append(Probe(when_ns, ghz, abs(tone.amplitude), tone.length * line.sample_ns))
            units.append(tone.unit(len(samples)) / tone.length)
        upload = self.bursts_to(qubit), probes, period_ns, shots, single
        self.played.append((qubit, *upload))
        values = self.chip.play(qubit, *upload).reshape(len(probes), -1)
        values *= np.exp(-2j * np.pi * line.frequency_ghz * self.delay_ns)
        result = ResultContainer()
        for window, row, unit in zip(line.timeline.capture_windows, values, units, strict=True):
            if raw:
                result.iq_waveform_result[window.name] = [
                    IqWaveform(800_000, v * unit) for v in row
                ]
            else:
                result.iq_point_result[window.name] = (row * unit.mean()).tolist()
        return result

    # What follows is what the client asks of its agents.

    async def list_units(self):
        return sorted({port.partition(":")[0] for port in self._ports})

    async def initialize(self, _, keys):
        self.loaded |= {key: _Line(self.instruments[key]) for key in keys}

    async def configure(self, _, key, given):
        self._refuse("configure", [key])
        size = sum(len(bytes(directive_to_pb(each))) for each in given)
        if size > _MOST_REQUEST_BYTES:
            raise ValueError(f"a request of {size} bytes is too large")
        self.meter.transfer(key.partition(":")[0], size)
        for each in given:
            self.loaded[key].take(each)
        return True

    async def arm(self, _, keys):
        self._refuse("arm", keys)
        return True

    async def trigger(self, _, keys, requested_min_wait_ms):
        self.before_playing()
        line, self._triggered = self.loaded[keys[0]], keys
        seconds = line.timeline.iterations * line.timeline.length * line.sample_ns * 1e-9
        if seconds > _SESSION_SECONDS:
            raise RuntimeError("the session has expired")
        self.meter.uploads += 1
        self.meter.playing_seconds += seconds
        return 0

    async def wait_for_result(self, _, key, __):
        with self.meter.own_work():
            message = result_container_to_pb(self._result(key))
            encoded = bytes(message)
        self.meter.transfer(key.partition(":")[0], len(encoded), fetching=True)
        return result_container_from_pb(type(message).parse(encoded))


class _Line:
    def __init__(self, info):
        self.sample_ns, self._profile = (
            info.config.sampling_period_fs / 1e6,
            info.definition.profile,
        )

    def take(self, directive):
        if isinstance(directive, directives.SetFrequency):
            self.frequency_ghz = directive.hz / 1e9
            self.reached(0.0)
        elif isinstance(directive, directives.SetCaptureMode):
            self.mode = directive.mode
        else:
            self.timeline = directive
            if any(len(w.iq_array) > _MOST_WAVEFORM_SAMPLES for w in directive.waveform_library):
                raise ValueError("a waveform is too long")

    def reached(self, offset_ghz):
        hz, profile = (self.frequency_ghz + offset_ghz) * 1e9, self._profile
        if not profile.frequency_range_min - 1e3 <= hz <= profile.frequency_range_max + 1e3:
            raise ValueError(f"{hz} Hz is outside the instrument's range")
        return hz / 1e9

    def samples(self, event):
        factor = event.gain * np.exp(1j * np.radians(event.phase_offset_deg))
        return self.timeline.waveform_library[event.waveform_index].iq_array * factor

    def bursts(self):
        for waveform in self.timeline.waveform_library:
            if len(samples := waveform.iq_array) > 1:
                turn_rad = np.angle(np.vdot(samples[:-1], samples[1:]))
                # A DRAG quadrature moves a pulse's own centre by some MHz.
                offset_ghz = turn_rad / (2 * np.pi * self.sample_ns)
                self.reached(np.sign(offset_ghz) * max(abs(offset_ghz) - 0.03, 0))
        for event in self.timeline.events:
            start_ns = event.start_offset_samples * self.sample_ns
            yield Burst(start_ns, self.frequency_ghz, self.sample_ns, self.samples(event).conj())


class _Resources:
    def __init__(self, server, unit):
        self._server, self._unit = server, unit

    async def list_resource_infos(self):
        return [each for each in self._server.resources() if each.id.startswith(f"{self._unit}:")]

    async def deploy_instruments(self, port_id, definitions, append, _):
        return self._server.deploy(port_id, definitions, append)

    async def get_instrument_info(self, key):
        return self._server.instruments[key]

    async def get_port_info(self, key):
        return PortInfo(key, PortRole.TRANSCEIVER if "trx" in key else PortRole.TRANSMITTER)
