"""QuEL-1 boxes beneath Qubex's driver, with simulated qubits on their ports.

They take wave data through e7awghal's own wave library, and settings as its own records, so its
checks and its work on the host are real. The capture units' filter is modelled from the settings.
"""

from bisect import bisect_right
from contextlib import contextmanager
from functools import cache, partial
from ipaddress import ip_address
from threading import Lock
from types import SimpleNamespace
from unittest import mock

import numpy as np
from e7awghal.e7awg_memoryobj import E7awgPrimitiveMemoryManager
from e7awghal.wavedata import WaveLibrary
from qubex.system.control_system import Box, CapPort

from tests.backends.qubex.stand_ins.tones import nearest_of_several, tone_in
from tests.support.sampled_chip import Burst, Probe

_MEMORY_BYTES, _CHUNKS, _SECTIONS = 2**28, 16, 4096
_FULL_SCALE, _SAMPLE_NS = 32767, 2.0
_CHUNK_BYTES, _SECTION_BYTES = 16, 8


class Rack:
    """`wiring` gives each qubit's drive, readout and input port as (box, port), and its place."""

    def __init__(self, chip, meter, boxes, wiring, delay_ns):
        self.chip, self.meter, self.wiring, self.delay_ns = chip, meter, wiring, delay_ns
        self.boxes = {name: _Box(self, name, **settings) for name, settings in boxes.items()}
        self.played = []
        """Of each qubit in each upload: the arguments of `chip.play`."""
        self.before_playing = lambda: None
        self._running = {}
        # Qubex calls each box from a thread of its own, and they share the meter and the chip.
        self.turn = Lock()

    @contextmanager
    def patched_in(self):
        by_address = {box.address: box for box in self.boxes.values()}
        with (
            mock.patch(
                "quel_ic_config.Quel1Box.create", lambda ipaddr_wss, **_: by_address[ipaddr_wss]
            ),
            mock.patch("qxdriver_quel1.clockmaster.compat.QuelClockMasterV1"),
        ):
            yield

    def settings(self):
        return {name: box.dump_box() for name, box in self.boxes.items()}

    def bursts_of(self, box, port):
        """In the last upload."""
        generators = (each for key, each in self._running.items() if key[:2] == (box, port))
        return [burst for each in generators for burst in each.bursts()]

    def bursts_to(self, qubit):
        return self.bursts_of(*self.wiring[qubit][0])

    def start(self, box, channels):
        if not self._running or any(each.heard for each in self._running.values()):
            self._running = {}
            self.meter.uploads += 1
            self._longest_s = 0.0
        for port, channel in channels:
            generator = self._running[box.name, port, channel] = _Generator(box, port, channel)
            longest_s = max(self._longest_s, generator.repeats * generator.period * 2e-9)
            self.meter.playing_seconds += longest_s - self._longest_s
            self._longest_s = longest_s

    def capture(self, box, port, runit):
        self.before_playing()
        with self.turn, self.meter.own_work():
            data = self._capture(box, port, runit)
            self.meter.transfer(box.name, data.nbytes, fetching=True)
        return SimpleNamespace(rawwave=lambda: data)

    def _capture(self, box, port, runit):
        qubit = next(q for q, w in self.wiring.items() if w[2:] == ((box.name, port), runit))
        drive, output, *_ = self.wiring[qubit]
        readout, settings = self._running[*output, 0], box.captures[port, runit]
        drives = [each for key, each in self._running.items() if key[:2] == drive]
        readout.heard = True
        strides = [4 * (s.num_capture_word + s.num_blank_word) for s in settings.sections]
        for each in (readout, *drives):
            if (each.period, each.repeats) != (sum(strides), settings.num_repeat):
                raise AssertionError(f"the lines of qubit {qubit} repeat out of step")

        heard_ghz = box.centre_ghz(port, runit, readout.sign)
        # A tone comes back shifted by as much as the two ports' oscillators differ.
        shift = readout.sign * (readout.centre_ghz - heard_ghz) * _SAMPLE_NS
        resonator_ghz, tuned = self.chip.readout(qubit).resonator.frequency_ghz, None
        resonance = readout.sign * (resonator_ghz - readout.centre_ghz) * _SAMPLE_NS
        if settings.window_enable:
            tuned = _listening_to(settings) - shift

        @cache  # Most windows hold the same samples.
        def heard_in(window):
            samples = np.frombuffer(window, np.int16).reshape(-1, 2) @ [1, 1j] / _FULL_SCALE
            # Of several tones, samples bring back only the one that this qubit has marked.
            own = nearest_of_several(samples, resonance) if tuned is None else tuned
            if not (tone := tone_in(samples, own)):
                return None, _processed(samples, settings)
            turning = np.exp(2j * np.pi * shift * np.arange(len(samples)))
            return tone, _processed(1e4 * tone.unit(len(samples)) * turning / tone.length, settings)

        start, probes, units = 4 * settings.num_wait_word - round(self.delay_ns / 2), [], []
        for section, stride in zip(settings.sections, strides, strict=True):
            tone, unit = heard_in(readout.pairs(start, 4 * section.num_capture_word).tobytes())
            if tone:
                ghz = readout.centre_ghz + readout.sign * tone.cycles_per_sample / _SAMPLE_NS
                start_ns, length_ns = (start + tone.first) * _SAMPLE_NS, tone.length * _SAMPLE_NS
                probes.append(Probe(start_ns, ghz, abs(tone.amplitude), length_ns))
            units.append((bool(tone), unit))
            start += stride

        bursts = self.bursts_to(qubit)
        single = not settings.integration_enable
        upload = bursts, probes, readout.period * _SAMPLE_NS, settings.num_repeat, single
        self.played.append((qubit, *upload))
        values = self.chip.play(qubit, *upload).reshape(len(probes), -1)
        values *= np.exp(-2j * np.pi * heard_ghz * self.delay_ns)
        values = (values if single else values * settings.num_repeat).T
        rows = iter((values if readout.sign > 0 else values.conj()).T)
        silence = np.zeros(len(values))
        sections = [np.outer(next(rows) if sounds else silence, unit) for sounds, unit in units]
        return np.hstack(sections).astype(np.complex64).ravel()


def _listening_to(settings):
    """In cycles a sample. The window gives it exactly, but only up to the decimation's images."""
    taps, window = settings.complexfir_coeff, settings.window_coeff
    rough = np.angle(np.vdot(taps[:-1], taps[1:])) / (2 * np.pi)
    fine = -np.angle(np.vdot(window[:-1], window[1:])) / (8 * np.pi)
    return fine + round(4 * (rough - fine)) / 4


def _processed(samples, settings):
    if settings.complexfir_enable:
        taps = settings.complexfir_coeff * 2**settings.complexfir_exponent_offset
        samples = np.convolve(samples, taps)[: len(samples)]
    if settings.decimation_enable:
        samples = samples[::4]
    if settings.window_enable:
        samples = samples * settings.window_coeff[: len(samples)] * 2**30
    return samples.sum(keepdims=True) if settings.sum_enable else samples


def _rolled_off(samples):
    """As by a half-band interpolation filter: flat to 200 MHz, and half as strong at Nyquist."""
    steps = samples[1:] * samples[:-1].conj()
    turns_rad = np.where(steps, np.abs(np.angle(steps)), np.nan)
    if not (turns_rad > 0.8 * np.pi).any():
        return samples
    # The smaller of a sample's two turns, since a jump of phase between pulses is no frequency.
    turns_rad = np.nan_to_num(np.fmin(np.r_[np.nan, turns_rad], np.r_[turns_rad, np.nan]))
    return samples * np.cos(np.maximum(turns_rad - 0.8 * np.pi, 0) * 1.25) ** 2


class _Generator:
    def __init__(self, box, port, channel):
        settings, library = box.generators[port, channel], box.library(port, channel)
        self.sign = -1 if box.ports[port].get("sideband") == "L" else 1
        self.centre_ghz, self.heard = box.centre_ghz(port, channel, self.sign), False
        self.repeats, self.period, self._chunks = settings.num_repeat, 0, []
        for chunk in settings.chunks:
            pairs = library._lib[chunk.name_of_wavedata].data
            for _ in range(chunk.num_repeat):
                self._chunks.append((self.period, pairs))
                self.period += len(pairs) + 4 * chunk.num_blank_word
        self._starts = [start for start, _ in self._chunks]

    def pairs(self, start, count):
        found = np.zeros((count, 2), np.int16)
        first, last = (bisect_right(self._starts, at) for at in (start, start + count))
        for origin, pairs in self._chunks[max(first - 1, 0) : last]:
            part = pairs[max(start - origin, 0) : start + count - origin]
            found[max(origin - start, 0) :][: len(part)] = part
        return found

    def bursts(self):
        for origin, pairs in self._chunks:
            sounding = np.flatnonzero(pairs.view(np.int32) != 0)
            runs = np.split(sounding, np.flatnonzero(np.diff(sounding) > 64) + 1)
            for run in filter(len, runs):
                samples = pairs[run[0] : run[-1] + 1] @ [1, 1j] / _FULL_SCALE
                samples = _rolled_off(samples.conj() if self.sign > 0 else samples)
                yield Burst((origin + run[0]) * _SAMPLE_NS, self.centre_ghz, _SAMPLE_NS, samples)


class _Box:
    def __init__(self, rack, name, type, address):
        self.rack, self.name, self.boxtype, self.address = rack, name, type, address
        self.wss = SimpleNamespace(ipaddr_sss=ip_address(address) + 2**16)
        self.generators, self.captures, self.ports, self._libraries = {}, {}, {}, {}
        self.broken_ports = set()
        for port in Box.new(id=name, name=name, type=type, address=address, adapter="").ports:
            is_input = isinstance(port, CapPort)
            self.ports[port.number] = {
                "direction": "in" if is_input else "out",
                "cnco_freq": 1_500_000_000,
                "runits" if is_input else "channels": {
                    channel.number: {"fnco_freq": 0} for channel in port.channels
                },
            }

    def centre_ghz(self, port, unit, sign):
        own = self.ports[port]
        nco_hz = own["cnco_freq"] + (own.get("channels") or own["runits"])[unit]["fnco_freq"]
        return (own.get("lo_freq", 0) + sign * nco_hz) * 1e-9

    def library(self, port, channel):
        if (port, channel) not in self._libraries:
            link = SimpleNamespace(write_iq32=lambda _, count, __: self._receive(4 * count))
            memory = E7awgPrimitiveMemoryManager("wave memory", 0, _MEMORY_BYTES)
            self._libraries[port, channel] = WaveLibrary(link, memory)
        return self._libraries[port, channel]

    def _receive(self, size):
        with self.rack.turn:
            self.rack.meter.transfer(self.name, size)

    def _set(self, port, where, **settings):
        if given := {name: value for name, value in settings.items() if value is not None}:
            if port in self.broken_ports:
                raise RuntimeError(f"port {port} does not answer")
            if not abs(given.get("fnco_freq", 0)) <= 850e6 or not given.get("cnco_freq", 1) > 0:
                raise ValueError(f"an oscillator is out of range: {given}")
            self.rack.meter.retunings += 1
            where.update(given)

    # What follows is the part of `Quel1Box` that Qubex and its driver call.

    def reconnect(self, **_):
        return self.link_status()

    def link_status(self):
        return {0: True, 1: True}

    def get_current_timecounter(self):
        return 10**10

    get_latest_sysref_timecounter = get_current_timecounter

    def get_input_ports(self):
        return {number for number, port in self.ports.items() if port["direction"] == "in"}

    get_read_input_ports = get_input_ports

    def get_output_ports(self):
        return self.ports.keys() - self.get_input_ports()

    def get_loopbacks_of_port(self, port):
        return {w[1][1] for w in self.rack.wiring.values() if w[2] == (self.name, port)}

    def _decode_port(self, port):
        return port, 0

    def _convert_any_port(self, port):
        return port // 7, port

    def dump_box(self):
        def copied(value):
            return {k: copied(v) for k, v in value.items()} if isinstance(value, dict) else value

        return {"ports": copied(self.ports)}

    def initialize_all_awgunits(self):
        self.generators.clear()

    def initialize_all_capunits(self):
        self.captures.clear()

    def config_port(self, port, **settings):
        self._set(port, self.ports[port], **settings)

    def config_channel(self, port, channel, *, fnco_freq=None, awg_param=None):
        self._set(port, self.ports[port]["channels"][channel], fnco_freq=fnco_freq)
        if awg_param:
            if len(awg_param.chunks) > _CHUNKS or port in self.broken_ports:
                raise RuntimeError(f"port {port} refuses {len(awg_param.chunks)} chunks")
            self._receive(_CHUNK_BYTES * len(awg_param.chunks))
            self.generators[port, channel] = awg_param

    def config_runit(self, port, runit, *, fnco_freq=None, capture_param=None):
        self._set(port, self.ports[port]["runits"][runit], fnco_freq=fnco_freq)
        if capture_param:
            size = 8 * capture_param.get_datasize_in_sample()
            words = size // (8 if capture_param.sum_enable else 32)
            averaged = words if capture_param.integration_enable else 0
            if max(capture_param.num_section, averaged) > _SECTIONS or size > _MEMORY_BYTES:
                raise ValueError("the capture does not fit the unit")
            self._receive(_SECTION_BYTES * capture_param.num_section)
            self._receive(8 * len(capture_param.window_coeff))
            self.captures[port, runit] = capture_param

    def register_wavedata(self, port, channel, name, iq, allow_update):
        if (library := self.library(port, channel)).has_wavedata(name) and allow_update:
            library.delete_wavedata(name)
        library.register_wavedata_from_complex64vector(name, iq)

    def get_names_of_wavedata(self, port, channel):
        return self.library(port, channel).get_names_of_wavedata()

    def delete_wavedata(self, port, channel, name):
        self.library(port, channel).delete_wavedata(name)

    def start_wavegen(self, channels, timecounter=None):
        with self.rack.turn:
            self.rack.start(self, channels)
        return SimpleNamespace(result=lambda: None)

    def start_capture_by_awg_trigger(self, runits, channels, timecounter=None):
        readers = {unit: partial(self.rack.capture, self, *unit) for unit in sorted(runits)}
        capturing = SimpleNamespace(result=lambda: {unit: read() for unit, read in readers.items()})
        return capturing, self.start_wavegen(channels)
