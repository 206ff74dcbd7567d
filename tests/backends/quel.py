"""Two-level qubits in place of a QuEL-3's controller, beneath all of Qubex's own code.

They see only what Qubex would upload, and play every shot of one point before the next.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Qubit:
    frequency_ghz: float
    rabi_ghz_per_amplitude: float
    t1_ns: float
    t2_ns: float
    readout_ghz: float
    readout_amplitude: float
    noise: float = 0.2

    def generator(self, drive_ghz, drive):
        """For the Bloch vector (x, y, z, 1), where z = 1 is the ground state."""
        x, y = 2 * np.pi * self.rabi_ghz_per_amplitude * np.array([drive.real, drive.imag])
        z = np.full_like(x, 2 * np.pi * (drive_ghz - self.frequency_ghz))
        matrix = np.zeros((len(x), 4, 4))
        matrix[:, 2, 1], matrix[:, 0, 2], matrix[:, 1, 0] = x, y, z
        matrix -= matrix.transpose(0, 2, 1)
        matrix -= np.diag([1 / self.t2_ns, 1 / self.t2_ns, 1 / self.t1_ns, 0])
        matrix[:, 2, 3] = 1 / self.t1_ns
        return matrix

    def idle(self, drive_ghz, duration_ns):
        kept = np.exp(-duration_ns / self.t1_ns)
        matrix = np.diag([0, 0, kept, 1])
        matrix[2, 3] = 1 - kept
        angle = 2 * np.pi * (drive_ghz - self.frequency_ghz) * duration_ns
        return matrix + np.exp(-duration_ns / self.t2_ns) * turn(angle) * [1, 1, 0, 0]


def turn(angle_rad):
    matrix, cos, sin = np.eye(4), np.cos(angle_rad), np.sin(angle_rad)
    matrix[:2, :2] = [[cos, -sin], [sin, cos]]
    return matrix


def evolve(steps):
    """The product of the exponentials of these small steps."""
    term = total = np.broadcast_to(np.eye(4), steps.shape)
    for order in range(1, 7):
        term = term @ steps / order
        total = total + term
    while len(total) > 1:
        total = np.concatenate([total, np.eye(4)[None]]) if len(total) % 2 else total
        total = total[1::2] @ total[::2]
    return total[0]


class Controller:
    def __init__(self, qubits):
        self.qubits, self.payloads = qubits, []
        self._rng = np.random.default_rng(0)

    def execute_sync(self, *, request):
        from qubex.backend.quel3 import Quel3BackendExecutionResult

        payload = request.payload
        self.payloads.append(payload)
        labels = [label for label in payload.fixed_timelines if not label.startswith("R")]
        data = {f"R{label}": [self._measure(label, payload)] for label in labels}
        return Quel3BackendExecutionResult(status={}, data=data, config={})

    def _measure(self, label, payload):
        qubit, readout = self.qubits[label], payload.fixed_timelines[f"R{label}"]
        (probe,) = readout.events
        shot = self._shot(qubit, payload.fixed_timelines[label], probe.start_offset_ns, payload)
        # The readout leaves only z, and the rest restores only part of it.
        kept = np.exp(-payload.shot_interval_ns / qubit.t1_ns)
        z = (shot[2, 2] * (1 - kept) + shot[2, 3]) / (1 - shot[2, 2] * kept)
        height = probe.gain * np.abs(payload.waveform_library[probe.waveform_name].iq_array).max()
        off_ghz = readout.frequency_hz / 1e9 - qubit.readout_ghz
        swing = height / qubit.readout_amplitude / (1 + 1j * off_ghz / 0.002)
        excited = self._rng.random(payload.n_iterations) < (1 - z) / 2
        noise = qubit.noise * self._rng.normal(size=(len(excited), 2)) @ [1, 1j]
        iq = (0.3 + 0.4j) + swing * np.exp(0.7j) * excited + noise
        return iq[:, None] if payload.capture_mode == "VALUES_PER_ITER" else iq.mean(keepdims=True)

    def _shot(self, qubit, timeline, end_ns, payload):
        drive_ghz, total, at_ns, pulses = timeline.frequency_hz / 1e9, np.eye(4), 0.0, {}
        for event in timeline.events:
            wave, key = payload.waveform_library[event.waveform_name], event.waveform_name
            if (key, event.gain) not in pulses:
                generator = qubit.generator(drive_ghz, event.gain * wave.iq_array)
                pulses[key, event.gain] = evolve(generator * wave.sampling_period_ns)
            if event.start_offset_ns > at_ns + 1e-6:
                total = qubit.idle(drive_ghz, event.start_offset_ns - at_ns) @ total
            axis = turn(np.radians(event.phase_offset_deg))
            total = axis @ pulses[key, event.gain] @ axis.T @ total
            at_ns = event.start_offset_ns + len(wave.iq_array) * wave.sampling_period_ns
        return qubit.idle(drive_ghz, end_ns - at_ns) @ total
