"""The error of the ZX90 that Qubex builds from a lab's files, in Qubex's own simulator.

The twin gives only the constants of the pair and of its lines. The simulator has no heating and
no slow noise, so its coherence limit is a little lower than the twin's.
"""

from typing import NamedTuple

import numpy as np
import qutip
from qxsimulator import Control, Coupling, QuantumSimulator, QuantumSystem, Transmon
from scipy.signal import resample

from qubitune.hardware.twin.pairs.spectrum import bare_frequencies_ghz
from qubitune.model.chip import coupling_id, qubits_of

_QUBIT_STATES = [0, 1, 3, 4]
_ZX90 = (np.eye(4) - 1j * np.kron([[1, 0], [0, -1]], [[0, 1], [1, 0]])) / np.sqrt(2)
_STEP_NS, _SILENT_SAMPLES = 0.4, 2
# The default solver is off by 2e-5 and three times as quick, which counts where there is decay.
_PRECISE = {"method": "vern7"}


class Judged(NamedTuple):
    error: float
    coherence_limit: float

    @property
    def is_within_limit(self):
        return self.error - self.coherence_limit <= max(0.25 * self.coherence_limit, 1e-3)


class NotedGate:
    def __init__(self, lab, twin, control, target):
        coupling = coupling_id(control, target)
        pair, order = twin.pair(coupling, {}), 1 if qubits_of(coupling)[0] == control else -1
        self._transmons, self._crosstalk = pair.transmons[::order], pair.crosstalk[::order]
        self._exchange_ghz, self._sample_ns = pair.exchange_ghz, lab.sample_ns
        with lab.experiment() as experiment:
            self._labels = [experiment.get_qubit_label(int(each)) for each in (control, target)]
            samples = experiment.zx90(*self._labels).get_sampled_sequences()
            self._tones = {n: (experiment.targets[n].frequency, samples[n]) for n in samples}
        system = self._system(decays=False)
        _, states = np.linalg.eigh(system.hamiltonian.full())
        states = states[:, np.abs(states).argmax(axis=1)]
        self._dressed = states * np.exp(-1j * np.angle(np.diag(states)))
        self._controls = [each for name in self._tones for each in self._driven_by(name, system)]

    def judged(self):
        error = self.error(decays=True)
        return Judged(error, error - self.error(decays=False))

    def error(self, decays):
        """One minus the average fidelity, in the dressed states and the frame of Qubex's files."""
        system, duration_ns = self._system(decays), self._controls[0].duration
        options = None if decays else _PRECISE
        played = QuantumSimulator(system).propagator(self._controls, options=options)[-1]

        def turn(frequencies_ghz):
            quanta_ghz = np.add.outer(*(ghz * np.arange(3) for ghz in frequencies_ghz)).ravel()
            return np.diag(np.exp(-2j * np.pi * quanta_ghz * duration_ns))

        into = self._dressed[:, _QUBIT_STATES]
        # The files' frequencies turn the dressed states, and the simulator's frame the bare ones.
        stored = self._dressed @ turn(self._tones[label][0] for label in self._labels)
        wanted = stored[:, _QUBIT_STATES] @ _ZX90
        out = wanted.conj().T @ turn(each.frequency for each in system.objects)
        channel = np.kron(out.conj(), out) @ qutip.to_super(played).full()
        channel = channel @ np.kron(into.conj(), into)
        kept = np.eye(4).ravel() @ channel @ np.eye(4).ravel() / 4
        return float(1 - (np.trace(channel) / 4 + kept).real / 5)

    def _system(self, decays):
        bare_ghz = bare_frequencies_ghz(*self._transmons, self._exchange_ghz)
        objects = [
            Transmon(
                label=label,
                dimension=3,
                frequency=ghz,
                anharmonicity=own.anharmonicity_ghz,
                relaxation_rate=decays / own.t1_ns,
                dephasing_rate=decays * own.dephasing_per_ns,
            )
            for label, ghz, own in zip(self._labels, bare_ghz, self._transmons, strict=True)
        ]
        coupling = Coupling(pair=tuple(self._labels), strength=self._exchange_ghz)
        return QuantumSystem(objects=objects, couplings=[coupling])

    def _driven_by(self, channel, system):
        """A line compresses its signal, and leaks some to the other qubit."""
        at, (ghz, samples) = self._labels.index(channel.partition("-")[0]), self._tones[channel]
        # The boxes interpolate. Steps of 2 ns would have images near the qubits' other lines.
        samples = np.pad(samples, _SILENT_SAMPLES)
        samples = resample(samples, round(len(samples) * self._sample_ns / _STEP_NS))
        own, shares = self._transmons[at], {at: 1, 1 - at: self._crosstalk[at]}
        raising = sum(system.get_raising_operator(self._labels[q]) * s for q, s in shares.items())
        # A qubit's Rabi rate is the one that is measured, with its neighbour in place.
        element = np.vdot(self._dressed[:, (3, 1)[at]], raising.full() @ self._dressed[:, 0])
        rates = 2 * np.pi * own.rabi_ghz_per_amplitude / element * samples
        rates *= own.drive_gain(np.abs(samples) ** 2)
        steps_ns = np.full(len(rates), _STEP_NS)
        return [Control(self._labels[q], rates * s, steps_ns, ghz) for q, s in shares.items()]
