"""A coupled pair beneath the stand-ins, whose own qubits do not disturb each other.

Integrating a benchmark's samples would take hours. So the pair checks that the samples at its two
ports are those of a point of the program, and answers with the twin's readings for that point.
"""

from collections import Counter
from contextlib import contextmanager
from itertools import count
from unittest import mock

import numpy as np

from qubitune.hardware.qubex.backend import Qubex
from qubitune.hardware.qubex.families import FAMILIES
from qubitune.hardware.qubex.playing.layout import rounded_up
from qubitune.hardware.qubex.pulses import ReadoutForm, sampled
from qubitune.hardware.timeline import shots_of
from qubitune.hardware.twin.backend import Twin
from qubitune.model.chip import BackendChoice, qubits_of

# A few steps of a 16-bit converter.
_TOLERANCE = 1e-4


def twin_of(lab, coupling):
    """The lab's qubits, with that one coupling."""
    made = lab.chip.fabrication
    backend = BackendChoice(name="twin", options={"seed": made.seed})
    changes = {"backend": backend, "couplings": (tuple(qubits_of(coupling)),)}
    return Twin(made.chip.model_copy(update=changes))


@contextmanager
def coupled(lab, coupling):
    """Gives the list of the coupling's programs, which grows as they are played."""
    twin, history, programs, run = twin_of(lab, coupling), {}, [], Qubex.run

    def run_on_the_pair(driver, given):
        if coupling not in given:
            return run(driver, given)
        programs.append(program := given[coupling])
        with lab.meter.own_work():
            pair = _Pair(lab, coupling, program, twin.simulate(coupling, program, history, ()))
        with mock.patch.object(lab.boxes, "chip", pair):
            return run(driver, given)

    with mock.patch.object(Qubex, "run", run_on_the_pair):
        yield programs


class Ports:
    """What left the drive ports of some qubits in the last upload."""

    def __init__(self, lab, qubits):
        self._sample_ns = lab.sample_ns
        self._bursts = [lab.boxes.bursts_to(qubit) for qubit in qubits]
        self._starts_ns = [np.array([each.start_ns for each in own]) for own in self._bursts]

    def sound_between(self, start_ns, end_ns):
        return any(((start_ns < own) & (own < end_ns - 0.01)).any() for own in self._starts_ns)

    def signals(self, start_ns, end_ns):
        """`(qubits, samples)`, with the carriers, of the bursts that start in that time."""
        found = np.zeros((len(self._bursts), round((end_ns - start_ns) / self._sample_ns)), complex)
        for signal, bursts, starts_ns in zip(found, self._bursts, self._starts_ns, strict=True):
            for at in np.flatnonzero((start_ns - 0.01 < starts_ns) & (starts_ns < end_ns)):
                at_ns, ghz, _, samples = bursts[at]
                first = round((at_ns - start_ns) / self._sample_ns)
                _add(signal, first, samples, ghz, at_ns, self._sample_ns)
        return found


def _add(signal, first, samples, carrier_ghz, start_ns, sample_ns):
    turns = carrier_ghz * start_ns % 1 + carrier_ghz * sample_ns % 1 * np.arange(len(samples))
    signal[first : first + len(samples)] += samples * np.exp(-2j * np.pi * turns)


class _Pair:
    """For one program, each of whose points ends in one readout."""

    def __init__(self, lab, coupling, program, readings):
        self._lab, self._qubits, self._shots = lab, qubits_of(coupling), shots_of(program)
        shape = (-1, program.shots) if program.single_shot else -1
        rows = (row for each in readings for row in each.reshape(shape))
        self._readings = [
            {each.channel.qubit: (each, next(rows)) for _, each in shot.measurements}
            for shot in self._shots
        ]
        self.readout = lab.chip.readout
        self._upload, self._points, self._taken = None, [0], Counter()

    def play(self, qubit, bursts, probes, period_ns, shots, single_shot):
        if self._upload != self._lab.meter.uploads:
            self._upload, self._starts_ns = self._lab.meter.uploads, [p.start_ns for p in probes]
            self._points = self._recognised(Ports(self._lab, self._qubits), self._starts_ns)
        assert [probe.start_ns for probe in probes] == self._starts_ns, "the readouts are apart"
        values = []
        for point, probe in zip(self._points, probes, strict=True):
            asked, iq = self._readings[point][qubit]
            tone = asked.frequency_ghz, asked.amplitude, asked.duration_ns
            assert np.allclose(probe[1:], tone, rtol=[1e-6, 1e-2, 1e-2]), f"{probe} is not {tone}"
            if single_shot:
                iq = iq.take(self._taken[point, qubit] + np.arange(shots), mode="wrap")
                self._taken[point, qubit] += shots
            values.append(iq)
        return np.array(values)

    def _recognised(self, ports, readouts_ns):
        """Consecutive points. A piece starts with the last one of the piece before, or again."""
        total, spans_ns = len(self._shots), list(zip([0, *readouts_ns], readouts_ns, strict=False))
        likely = (self._points[-1], self._points[0], total - 1, *range(total))
        if self._points == [0] and len(readouts_ns) % total:
            likely = total - 1, *likely
        for first in dict.fromkeys(likely):
            points = [at % total for at, _ in zip(count(first), spans_ns)]
            if all(self._plays(ports, at, *ns) for at, ns in zip(points, spans_ns, strict=True)):
                return points
        raise AssertionError("the samples are not those of the program's points")

    def _plays(self, ports, point, after_ns, readout_ns):
        """Up to one phase for each frequency, which is the same on both ports."""
        shot, family, sample_ns = (
            self._shots[point],
            FAMILIES[self._lab.family],
            self._lab.sample_ns,
        )
        margin_ns = family.guard_ns + ReadoutForm().pre_margin_ns
        start_ns = readout_ns - rounded_up(shot.measurements[0][0] + margin_ns, family.step_ns)
        if start_ns < after_ns - 0.01 or ports.sound_between(after_ns, start_ns):
            return False
        left, wanted = ports.signals(start_ns, readout_ns), {}
        for at_ns, pulse, phase_rad in shot.pulses:
            ghz = pulse.frequency_ghz
            if ghz not in wanted:
                wanted[ghz] = np.zeros_like(left)
            samples = sampled(pulse.shape, pulse.duration_ns, pulse.beta, sample_ns)
            samples = samples * pulse.amplitude * np.exp(1j * phase_rad)
            signal = wanted[ghz][self._qubits.index(pulse.channel.qubit)]
            _add(signal, round(at_ns / sample_ns), samples, ghz, at_ns, sample_ns)
        for signals in wanted.values():
            left -= signals * np.exp(1j * np.angle(np.vdot(signals, left)))
        return np.abs(left).max() < _TOLERANCE
