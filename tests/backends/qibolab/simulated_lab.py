"""A copy of a Qblox platform's folder, with simulated qubits beneath Qblox's dummy cluster.

Qibolab compiles and Qblox's assembler assembles. The qubits get what the uploaded programs,
waveforms and frequency settings would play, and their data goes back through the dummy.
"""

import json
import os
import shutil
import tempfile
from collections import defaultdict, deque
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import qibolab
from qblox_instruments import ClusterType, DummyBinnedAcquisitionData
from qibolab._core.instruments import oscillator
from qibolab._core.instruments.dummy import DummyDevice
from qibolab._core.instruments.qblox import cluster as driver
from qibolab._core.instruments.qblox.config import PortAddress

from qubitune.hardware.qibolab.platforms import Options, instrument_of, load_platform
from tests.backends.qibolab.dummy_cluster import Wire
from tests.backends.qibolab.q1asm import interpret
from tests.support.sampled_chip import Burst, Probe, SampledChip

_KEPT_UPLOADS = 256
_QCM_VOLTS = 2.5


class Upload(NamedTuple):
    """One pass through its points. The mappings are by qubit."""

    shots: int
    period_ns: float
    bursts: dict[str, list[Burst]]
    probes: dict[str, list[Probe]]
    acquired: dict[str, list[bool]]
    """For each probe."""
    windows: dict[str, set[tuple[float, float]]]
    """From the start of a probe to the start of its integration, and the length of that."""
    oscillators_ghz: dict[str, float]
    """By the channels that played."""
    flux_pulses: dict[str, list[tuple[float, np.ndarray]]]
    """By channel: each start, and the volts of each ns."""
    biases_volts: dict[str, float]


@contextmanager
def simulated_lab(folder, platform, seed=0):
    """Copies the folder `platform` into `folder`. Nothing connects to any address meanwhile."""
    # A platform's name is its folder's, and one process at a time may drive one of that name.
    copy = Path(shutil.copytree(platform, Path(folder) / f"{Path(platform).name}-{os.getpid()}"))
    with standing_in(copy, seed) as lab:
        yield lab


@contextmanager
def standing_in(folder, seed=0, outputs=None):
    """The file `outputs` holds the flux lines' volts, which outlast a process as a cluster's do."""
    lab = SimulatedLab(folder, seed, outputs)
    connect = driver.find_or_create_instrument

    def connect_to_dummy(kind, **options):
        with lab.wire.own_work():
            lab.cluster = connect(kind, **options | {"identifier": None, "dummy_cfg": lab.modules})
            lab.recall_biases()
        return lab.cluster

    def connect_oscillator(instrument):
        instrument.device = DummyDevice()

    with (
        tempfile.TemporaryDirectory() as scratch,
        lab.wire.tapped(Path(scratch)),
        patch.object(driver, "find_or_create_instrument", connect_to_dummy),
        patch.object(oscillator.LocalOscillator, "connect", connect_oscillator),
        # The driver sleeps once it has started every sequencer.
        patch.object(driver, "time", SimpleNamespace(sleep=lambda _: lab.play())),
    ):
        yield lab


class SimulatedLab:
    def __init__(self, folder, seed, outputs):
        self._outputs = outputs
        self.folder, self.wire, self.cluster = folder, Wire(), None
        self.meter, self.uploads = self.wire.meter, deque(maxlen=_KEPT_UPLOADS)
        self.oscillators_ghz = defaultdict(set)
        """Every setting that each channel has played on."""
        platform, _ = load_platform(Options(folder=str(folder)))
        self.targets = [str(name) for name in platform.qubits]
        self._channels, self._qubit_of = platform.channels, platform.qubit_channels
        self._on_sequencer = {
            (slot, index): channel
            for slot, own in instrument_of(platform)._channels_by_module.items()
            for index, (channel, _) in enumerate(own)
        }
        self.flux_channels = [n for n, c in self._channels.items() if type(c) is qibolab.DcChannel]
        self.modules = {
            slot: _module_for(self._channels[channel])
            for (slot, _), channel in self._on_sequencer.items()
        }
        self.stored = {str(name): _stored(platform, name, folder) for name in platform.qubits}
        designs = {
            str(name): {**self.stored[str(name)], "mux": self._channels[qubit.acquisition].path}
            for name, qubit in platform.qubits.items()
        }
        self.chip = SampledChip(designs, seed, near=self.stored)

    def oscillator_ghz(self, channel):
        """As the cluster is set now."""
        module, port = self._port_of(channel)
        name = "out0_in0_lo_freq" if module.is_qrm_type else f"out{port}_lo_freq"
        return module.parameters[name]() / 1e9

    def bias_volts(self, channel):
        module, port = self._port_of(channel)
        return module.parameters[f"out{port}_offset"]()

    def tail(self, channel, index=0):
        """The amplitude and time of one of the output's exponential filters, if it is on."""
        module, port = self._port_of(channel)
        parts = "config", "amplitude", "time_constant"
        state, *tail = (module.parameters[f"out{port}_exp{index}_{part}"]() for part in parts)
        return tuple(tail) if state == "enabled" else None

    def recall_biases(self):
        kept = self._outputs and self._outputs.exists() and json.loads(self._outputs.read_text())
        for channel, volts in (kept or {}).items():
            module, port = self._port_of(channel)
            module.parameters[f"out{port}_offset"](volts)

    def play(self):
        with self.wire.own_work():
            biases_volts = {channel: self.bias_volts(channel) for channel in self.flux_channels}
            if self._outputs:
                self._outputs.write_text(json.dumps(biases_volts))
            armed, self.wire.armed = self.wire.armed, set()
            sequencers = {key: self._sequencer(*key) for key in self._on_sequencer}
            if {key for key, each in sequencers.items() if each.sync_en()} != armed:
                raise TimeoutError("the sequencers wait for one that was not started")
            runs = {k: interpret(self.wire.programs[k], sequencers[k].nco_freq()) for k in armed}
            (shots,) = {run.shots for run in runs.values()}
            firsts = zip(*(run.passes[0] for run in runs.values()), strict=True)
            starts_ns = np.cumsum([0, *(max(each.length_ns for each in at) for at in firsts)])
            by_qubit = map(defaultdict, (list, list, list, set))
            upload = Upload(shots, float(starts_ns[-1]), *by_qubit, {}, {}, biases_volts)
            for key, run in runs.items():
                self._listen(upload, self._on_sequencer[key], sequencers[key], run, starts_ns)
            for key, run in runs.items():
                if any(stretch.acquires for stretch in run.passes[0]):
                    self._answer(upload, self._on_sequencer[key], sequencers[key], run)
            self.uploads.append(upload)
            self.meter.uploads += 1
            self.meter.playing_seconds += shots * upload.period_ns * 1e-9

    def _listen(self, upload, channel, sequencer, run, starts_ns):
        if [each.plays for each in run.passes[0]] != [each.plays for each in run.passes[-1]]:
            raise ValueError(f"the second shot on {channel} differs from the first")
        stored = {
            each["index"]: np.array(each["data"]) for each in sequencer.get_waveforms().values()
        }
        if channel in self.flux_channels:
            assert not sequencer.mod_en_awg()
            upload.flux_pulses[channel] = [
                (origin_ns + play.at_ns, _QCM_VOLTS * play.gain * stored[play.waveforms[0]])
                for stretch, origin_ns in zip(run.passes[0], starts_ns, strict=False)
                for play in stretch.plays
            ]
            return
        qubit = str(self._qubit_of[channel])
        upload.oscillators_ghz[channel] = lo_ghz = self.oscillator_ghz(channel)
        self.oscillators_ghz[channel].add(lo_ghz)
        for stretch, origin_ns in zip(run.passes[0], starts_ns, strict=False):
            ends_ns = [*(play.at_ns for play in stretch.plays[1:]), stretch.length_ns]
            bursts = [
                _burst(play, stored, lo_ghz, origin_ns, end_ns)
                for play, end_ns in zip(stretch.plays, ends_ns, strict=False)
            ]
            if not sequencer.parent.is_qrm_type:
                upload.bursts[qubit] += bursts
                continue
            windows_ns = [origin_ns + acquired.at_ns for acquired in stretch.acquires]
            for probe, end_ns in zip(bursts, ends_ns, strict=False):
                own_ns = [ns for ns in windows_ns if probe.start_ns < ns <= origin_ns + end_ns]
                tone = probe.carrier_ghz, np.abs(probe.samples).max(), len(probe.samples)
                if own_ns or probe.samples.any():
                    upload.probes[qubit].append(Probe(probe.start_ns, *tone))
                    upload.acquired[qubit].append(bool(own_ns))
                for start_ns in own_ns:
                    length_ns = sequencer.integration_length_acq.cache.get()
                    upload.windows[qubit].add((start_ns - probe.start_ns, length_ns))

    def _answer(self, upload, channel, sequencer, run):
        """A bin that the second shot uses again is averaged. A cluster gives sums over a window."""
        qubit = str(self._qubit_of[channel])
        first, second = ([a for each in run.passes[at] for a in each.acquires] for at in (0, -1))
        stride = second[0].bin - first[0].bin
        asked = upload.bursts[qubit], upload.probes[qubit], upload.period_ns, upload.shots
        iq = self.chip.play(qubit, *asked, single_shot=bool(stride))[upload.acquired[qubit]]
        sums = iq.reshape(len(first), -1) * sequencer.integration_length_acq()
        bins, count = defaultdict(dict), 1 if stride else upload.shots
        for acquired, own in zip(first, sums.tolist(), strict=True):
            for shot, z in enumerate(own):
                data = DummyBinnedAcquisitionData((z.real, z.imag), 0, count)
                bins[acquired.acquisition][acquired.bin + shot * stride] = data
        slot, index = sequencer.parent.slot_idx, sequencer.seq_idx
        dummy = self.cluster._transport._modules[str(slot)]
        dummy._acq_acquisitions_dummy.clear()
        for name, held in dummy._acq_metadata[str(index)].items():
            filled = bins[int(held["index"])]
            data = [filled.pop(each, None) for each in range(held["bins"])]
            if filled:
                raise ValueError(f"{channel} acquires into a bin that it does not have")
            dummy.set_dummy_binned_acquisition_data(index, name, data)
        dummy._acq_acquisitions[str(index)] = dummy._acq_acquisitions_dummy.pop(str(index))

    def _sequencer(self, slot, index):
        return self.cluster.modules[slot - 1].sequencers[index]

    def _port_of(self, channel):
        address = PortAddress.from_path(self._channels[channel].path)
        return self.cluster.modules[address.slot - 1], address.ports[0] - 1


def _burst(play, stored, lo_ghz, origin_ns, end_ns):
    """A waveform plays to its end, or until the next one starts."""
    i, q = (stored[index][: end_ns - play.at_ns] for index in play.waveforms)
    samples = np.zeros(max(len(i), len(np.trim_zeros(q, "b"))), complex)
    samples.real[: len(i)], samples.imag[: len(q)] = i, q[: len(samples)]
    samples *= play.gain * np.exp(2j * np.pi * play.phase_turns)
    # The converter gets one sample a ns, after the NCO, so a tone is within 0.5 GHz of the LO.
    nco_ghz = play.nco_hz / 1e9
    folded_ghz = round(nco_ghz + np.angle(np.vdot(samples[:-1], samples[1:])) / (2 * np.pi))
    samples *= (-1) ** abs(folded_ghz)  # A sample lies half a ns into its slice.
    return Burst(origin_ns + play.at_ns, lo_ghz + nco_ghz - folded_ghz, 1.0, samples.conj())


def _module_for(channel):
    if isinstance(channel, qibolab.AcquisitionChannel):
        return ClusterType.CLUSTER_QRM_RF
    is_flux = isinstance(channel, qibolab.DcChannel)
    return ClusterType.CLUSTER_QCM if is_flux else ClusterType.CLUSTER_QCM_RF


def _stored(platform, name, folder):
    """Read here apart from the backend's import, so that a fault in that cannot hide."""
    qubit, natives = platform.qubits[name], platform.natives.single_qubit[name]
    ((_, pulse),), ((_, readout),) = natives.RX, natives.MZ
    values = {
        "qubit_frequency": platform.config(qubit.drive).frequency / 1e9,
        "readout_frequency": platform.config(qubit.probe).frequency / 1e9,
        "readout_amplitude": readout.probe.amplitude,
        "drag_pi_amplitude": pulse.amplitude,
        "drag_pi_length": pulse.duration,
        "drag_pi_sigma": pulse.envelope.rel_sigma,
        "drag_pi_lowered": 0.0,
    }
    if not (file := folder / "calibration.json").exists():
        return values
    known = json.loads(file.read_text())["single_qubits"][str(name)]
    t1, t2_echo, t2_star = (known[key][0] / 1e3 for key in ("t1", "t2_spin_echo", "t2"))
    # Measured on different days, a lab's lifetimes need not be in the order that physics sets.
    values |= {"t1": t1, "t2_echo": (t2_echo := min(t2_echo, 1.9 * t1))}
    values["t2_star"] = min(t2_star, 0.9 * t2_echo)
    if upper_hz := known["qubit"]["frequency_12"]:
        values["anharmonicity"] = (upper_hz - known["qubit"]["frequency_01"]) / 1e9
    return values
