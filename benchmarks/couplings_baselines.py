"""What the couplings are compared with: Qubex's calibration of a gate, and QDash's chip time.

Qubex's procedure is that of `obtain_cr_params` and `calibrate_zx90` in 1.5.0rc4, with their
defaults, and with the lower qubit as the control. Every doubt goes in its favour:

- Its qubits relax fully between shots, though its default rest is too short for long-lived ones.
- Its signal is scaled by the true places of 0 and 1, and the readout line does not drift.
- Its rotations are fitted from the best of many starts.

QDash's chip time counts one job a sweep, and nothing for the pulses.
"""

import cmath
import math
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from benchmarks.fixed_sweeps import RELAXED_NS
from qubitune.hardware.program import DEFAULT_REST_NS, Align, Program, Repeat
from qubitune.hardware.zx90 import ZX90
from qubitune.model.chip import qubits_of
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from qubitune.model.task_spec import DEFAULT_READOUT_NS
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.task import Context

SHOTS, LOAD_SECONDS, MOST_AT_ONCE = 2048, 0.2, 10
# The points of each of QDash's sweeps. Tomography has four passes, with the control in 0 and in 1.
QDASH_SWEEPS = {
    "CheckCrossResonance": [3 * 33] * 2 + [3 * 13] * 6,
    "CreateZX90": [20, 50, 50],
    "CheckZX90": [21],
    "CheckBellState": [1],
    "ZX90InterleavedRandomizedBenchmarking": [90, 90],
}


def qdash_pair_seconds():
    sweeps = [points for each in QDASH_SWEEPS.values() for points in each]
    return sum(LOAD_SECONDS + points * SHOTS * DEFAULT_REST_NS * 1e-9 for points in sweeps)


def qdash_groups(chip):
    """Its scheduler's groups, which take turns: the pairs within a MUX, and then the others."""

    def uses(coupling):
        # A twin's qubit names its control box first, and its readout box last.
        qubits = [chip.qubits[qubit] for qubit in qubits_of(coupling)]
        return {use for q in qubits for use in enumerate((q.mux, q.boxes[0], q.boxes[-1]))}

    def is_within(coupling):
        return len({chip.qubits[qubit].mux for qubit in qubits_of(coupling)}) == 1

    groups = []
    for within in (True, False):
        graph = nx.empty_graph([each for each in chip.coupling_ids if is_within(each) == within])
        graph.add_edges_from((a, b) for a, b in combinations(list(graph), 2) if uses(a) & uses(b))
        colours = nx.greedy_color(graph, strategy="largest_first")
        for colour in sorted(set(colours.values())):
            alike = [each for each in graph if colours[each] == colour]
            groups += [alike[at : at + MOST_AT_ONCE] for at in range(0, len(alike), MOST_AT_ONCE)]
    return groups


def qdash_chip_seconds(chip):
    return len(qdash_groups(chip)) * qdash_pair_seconds()


def lower_first(coupling, values):
    return sorted(qubits_of(coupling), key=lambda qubit: values[qubit]["qubit_frequency"])


class QubexProcedure:
    """`values` holds each qubit's stored values."""

    def __init__(self, twin, coupling, values):
        self.twin, self.coupling, self.jobs = twin, coupling, 0
        readout = {"readout_duration": DEFAULT_READOUT_NS}
        qubits = {qubit: Context(values[qubit], readout) for qubit in qubits_of(coupling)}
        self.pair = Pair(Context({}, {}, qubits=qubits))
        self.control, self.target = lower_first(coupling, values)
        control, target = values[self.control], values[self.target]
        self.apart_ghz = control["qubit_frequency"] - target["qubit_frequency"]
        self.ramp_ns = 16.0 if self.apart_ghz < target["anharmonicity"] else 32.0
        self.most = min(self._amplitude_for(self.control, 0.75 * abs(self.apart_ghz)), 1.0)

    def calibrate(self):
        """The gate's values, or None where Qubex raises."""
        phase_rad, cancel, zx_ghz = self._tomography()
        if zx_ghz <= 0:
            return None
        rotary = self._amplitude_for(self.target, 9 * zx_ghz)
        duration_ns = 16 * math.ceil((1.05 / (8 * zx_ghz) + self.ramp_ns) / 16)

        def signal(amplitudes, gates):
            tones = (
                amplitudes * cmath.rect(1, phase_rad),
                amplitudes / self.most * (cancel + rotary),
            )
            return self._z(Repeat(self._gate(*tones, duration_ns).steps(), gates))

        amplitudes = np.linspace(0, self.most, 20)
        if (rough := _root(amplitudes, signal(amplitudes, 1))) is None:
            duration_ns = 16 * (1.05 * duration_ns // 16 + 1)
            if (rough := _root(amplitudes, signal(amplitudes, 1))) is None:
                return None
        amplitudes = np.linspace(0.8 * rough, min(1.2 * rough, self.most), 50)
        amplitude = _root(amplitudes, signal(amplitudes, 1) - signal(amplitudes, 3)) or 1.0
        return {
            "cr_reversed": float(self.control != self.pair.qubits[0]),
            "cr_amplitude": amplitude,
            "cr_phase": phase_rad,
            "cr_beta": -1 / (2 * np.pi * self.apart_ghz),
            "cr_duration": float(duration_ns),
            "cr_ramptime": self.ramp_ns,
            "cancel_amplitude": amplitude / self.most * abs(cancel),
            "cancel_phase": cmath.phase(cancel),
            "cancel_beta": 0.0,
            "rotary_amplitude": amplitude / self.most * rotary,
        }

    def _tomography(self):
        """The cross-resonance phase, the cancelling tone, and the last ZX rate seen."""
        phase_rad, cancel, flats_ns, before = 0.0, 0j, np.arange(0.0, 1025, 32), None
        for _ in range(4):
            gate = self._gate(cmath.rect(self.most, phase_rad), cancel, flats_ns + 2 * self.ramp_ns)
            zero, one = (self._rotation_ghz(gate, flats_ns, flipped) for flipped in (False, True))
            common, conditional = (complex(*(zero + sign * one)[:2]) / 2 for sign in (1, -1))
            turn_rad = -cmath.phase(conditional)
            cancel = (cancel - self._amplitude_for(self.target, common)) * cmath.rect(1, turn_rad)
            phase_rad = math.remainder(phase_rad + turn_rad, 2 * np.pi)
            period_ns = 1 / abs(conditional)
            flats_ns = np.arange(0, min(2 * period_ns, 4096) + 1, max(period_ns / 6 // 2 * 2, 2))
            changes = () if before is None else (common, common - before)
            if len(flats_ns) < 3 or any(max(abs(c.real), abs(c.imag)) < 5e-6 for c in changes):
                break
            before = common
        return phase_rad, cancel, conditional.real

    def _rotation_ghz(self, gate, flats_ns, flipped):
        start = self.pair.x180(self.control, where=flipped), *gate.half()
        ends = [(self.pair.x90(self.target, phase_rad),) for phase_rad in (-np.pi / 2, 0.0)]
        states = np.column_stack([self._z(*start, *end) for end in (*ends, ())])
        return _fit_rotation(flats_ns + self.ramp_ns, states) / (2 * np.pi)

    def _gate(self, cross, tone, duration_ns):
        frequency_ghz = self.pair.values[self.target]["qubit_frequency"]
        fixed = self.control, self.target, frequency_ghz, self.pair.x180(self.control)
        return ZX90(*fixed, cross, tone, duration_ns, self.ramp_ns)

    def _amplitude_for(self, qubit, rabi_ghz):
        return rabi_ghz * 1e3 / TARGET_RABI_RATE_MHZ * self.pair.values[qubit]["control_amplitude"]

    def _z(self, *steps):
        """Of the target."""
        self.jobs += 1
        ends = self.pair.sweep(self.pair.x180(self.target, where=np.arange(2)), Align())
        program = Program((self.pair.sweep(*steps),), SHOTS, RELAXED_NS)
        iq, (zero, one) = (
            self.twin.simulate(self.coupling, each, {"jobs": self.jobs}, ())[0][
                :, self.pair.column(self.target)
            ]
            for each in (program, replace(program, sweeps=(ends,), shots=10**8))
        )
        return 1 - 2 * ((iq - zero) / (one - zero)).real


def _root(x, y):
    """Of a cubic fit, nearest the middle."""
    roots = [
        z.real for z in np.roots(np.polyfit(x, y, 3)) if not z.imag and x[0] <= z.real <= x[-1]
    ]
    return min(roots, key=lambda root: abs(root - x.mean()), default=None)


def _fit_rotation(times_ns, states):
    """The rotation vector in rad/ns, with a free start and decay."""

    def residuals(numbers):
        turned = Rotation.from_rotvec(np.outer(times_ns, numbers[:3])).apply(numbers[3:6])
        return (np.exp(-abs(numbers[6]) * times_ns)[:, None] * turned - states).ravel()

    def start_at(rate):
        wave = np.exp(-1j * rate * times_ns) @ (states - states.mean(axis=0))
        axis = np.cross(wave.imag, wave.real)
        return [*rate * axis / np.linalg.norm(axis), 0, 0, 1, 1e-5]

    rates = np.linspace(0, np.pi / (times_ns[1] - times_ns[0]), 4 * len(times_ns))[1:-1]
    starts = sorted(map(start_at, rates), key=lambda start: np.sum(residuals(start) ** 2))
    fits = (least_squares(residuals, start, x_scale="jac") for start in starts[:4])
    return min(fits, key=lambda fit: fit.cost).x[:3]
