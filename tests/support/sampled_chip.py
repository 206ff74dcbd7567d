"""A simulated chip that sees only samples, for stand-ins beneath a real control stack.

Its qubits and readout are the twin's. Qubits do not disturb each other, and each upload starts
from the thermal state. The line's phase drifts with each upload, as the twin's does with each job.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from qubitune.hardware import gate_forms
from qubitune.hardware.twin import gates, truth
from qubitune.hardware.twin.faults import stream
from qubitune.hardware.twin.readout import REFERENCE_NS, joined
from qubitune.hardware.twin.shots import mean_starts
from qubitune.hardware.twin.stale import stale_values
from qubitune.model.chip import Chip
from tests.support.sampled_drive import Burst, Drive
from tests.support.sampled_truth import JudgedGate, PinnedFabrication, SampledTransmon

__all__ = ["Burst", "Probe", "SampledChip"]

_DESIGN = {
    "qubit_frequency": 8.06,
    "readout_frequency": 10.13,
    "readout_amplitude": 0.1,
    "control_amplitude": 0.05,
    "anharmonicity": -0.375,
}
_ROUNDED_OVERLAP_NS = 4.0


class Probe(NamedTuple):
    start_ns: float
    frequency_ghz: float
    amplitude: float
    duration_ns: float


class SampledChip:
    """`designs` gives each qubit's `mux` and design values, which the qubit scatters around.

    `near` gives stored values of some qubits, in our names and units. Such a qubit is as far from
    its frequencies and amplitudes as the twin's are from their stale values, and has just those
    lifetimes. A gate's amplitude, with its length and envelope, sets the strength of the drive.
    """

    def __init__(self, designs, seed=0, near=None):
        qubits = {
            qubit: {
                "mux": str(design.get("mux", qubit)),
                "boxes": ["box"],
                "design": {name: design.get(name, usual) for name, usual in _DESIGN.items()},
            }
            for qubit, design in designs.items()
        }
        chip = Chip.model_validate({"id": "sampled", "backend": {"name": "twin"}, "qubits": qubits})
        self._names = dict(zip(designs, chip.qubits, strict=True))
        near = {self._names[qubit]: dict(values) for qubit, values in (near or {}).items()}
        self.fabrication = PinnedFabrication(chip, seed, {}, near)
        self.transmon = cache(lambda qubit: self.fabrication.transmon(self._names[qubit]))
        self.readout = cache(lambda qubit: self.fabrication.readout(self._names[qubit]))
        self.uploads = Counter()

    def play(self, qubit, bursts, probes, period_ns, shots, single_shot=False):
        """One upload: a period repeated `shots` times. Gives the IQ value of each probe."""
        self.uploads[qubit] += 1
        result = np.zeros((len(probes), shots) if single_shot else len(probes), dtype=complex)
        if not probes:
            return result
        order = np.argsort([probe.start_ns for probe in probes], kind="stable")
        starts_ns, frequencies_ghz, amplitudes, lengths_ns = np.array(probes, float)[order].T
        driven = self._between_probes(qubit, bursts, starts_ns, starts_ns + lengths_ns, period_ns)

        readout = self.readout(qubit).after(self.uploads[qubit] - 1)
        responses, measured = [], np.zeros_like(driven)
        for length_ns in np.unique(lengths_ns):
            at = np.flatnonzero(lengths_ns == length_ns)
            response = readout.respond(frequencies_ghz[at], amplitudes[at], length_ns)
            measured[at] = response.level_transfer()
            responses.append((at, response))
        at_rest = self.transmon(qubit).thermal_state
        rng = stream(self.fabrication.seed, "samples", qubit, self.uploads[qubit])
        if single_shot:
            places, each = zip(*responses, strict=True)
            in_turn = joined(each, np.argsort(np.concatenate(places)))
            result[order] = in_turn.in_sequence(driven, at_rest, shots, rng)
            return result
        populations = (driven @ mean_starts(measured @ driven, shots, at_rest))[..., 0]
        for at, response in responses:
            result[order[at]] = response.sample(populations[at], shots, False, rng)
        return result

    def _between_probes(self, qubit, bursts, starts_ns, ends_ns, period_ns):
        """`(probes, 3, 3)`: how the levels move from the end of the probe before."""
        transmon = self.transmon(qubit)
        drive = Drive(transmon, bursts)
        free_ns = np.append(ends_ns[-1] - period_ns, ends_ns)
        if np.any(starts_ns < free_ns[:-1] - _ROUNDED_OVERLAP_NS):
            raise ValueError(f"two probes of qubit {qubit} overlap, or the period is too short")
        point = np.searchsorted(starts_ns, drive.run_start_ns)
        limits_ns = np.append(starts_ns, starts_ns[0] + period_ns)
        early = drive.run_start_ns < free_ns[point] - _ROUNDED_OVERLAP_NS
        if np.any(early | (drive.run_end_ns > limits_ns[point] + _ROUNDED_OVERLAP_NS)):
            raise ValueError(f"qubit {qubit} is driven while it is probed")

        firsts = np.searchsorted(point, np.arange(len(starts_ns) + 2)).tolist()
        # What plays after the last probe leaves its populations to the next period.
        spans = [(max(free_ns[0], 0.0), starts_ns[0]), *zip(ends_ns, starts_ns[1:], strict=False)]
        spans.append((ends_ns[-1], period_ns + spans[0][0]))
        moves = []
        for first, last, span in zip(firsts, firsts[1:], spans, strict=False):
            waiting_ns, driven_ns = drive.waiting_and_driven_ns(first, last)
            noise, weights = transmon.noise_nodes(waiting_ns, driven_ns)
            levels = drive.propagators(first, last, *span, noise)[:, :3, :3]
            moves.append(np.einsum("nij,n->ij", levels, weights))
        return np.array([moves[0] @ moves[-1], *moves[1:-1]])

    def stale_values(self, qubit, forms=None):
        """The last known calibration, for gates of the lengths and envelopes in `forms`."""
        name, transmon = self._names[qubit], self.transmon(qubit)
        forms = self.fabrication.near.get(name, {}) | dict(forms or {})
        values = stale_values(self.fabrication, name)
        for gate, usual in gates.GATES.items():
            scale = gates.area_amplitude(transmon, gates.gate_of(gate, forms))
            scale /= gates.area_amplitude(transmon, usual)
            values[f"{gate}_amplitude"] = min(values[f"{gate}_amplitude"] * scale, 1.0)
        return values | {n: v for n, v in forms.items() if n in gate_forms.FORM_PARAMETERS}

    def true_values(self, qubit, committed, stored=None, sample_ns=None):
        return truth.true_values(
            _AsTwin(self, qubit, sample_ns), self._names[qubit], committed, {}, {}, stored
        )

    def wrong_values(self, qubit, committed, stored=None, sample_ns=None, readout_ns=REFERENCE_NS):
        """Describes each committed value that is outside its limit.

        `stored` has the qubit's other values, its gates' envelopes among them. Give the
        converter's `sample_ns`: at 2 ns, the area of a 16 ns bell is 0.3 % over the ideal one's.
        """
        twin = _AsTwin(self, qubit, sample_ns)
        return truth.wrong_commits(twin, self._names[qubit], committed, {}, {}, stored, readout_ns)

    def gate_error(self, qubit, burst, angle_rad):
        """Of one unmodulated pulse at the true frequency, with decay, leakage and slow noise."""
        return JudgedGate(self.transmon(qubit), burst, angle_rad).error

    def wrong_gate(self, qubit, burst, angle_rad, drag=True):
        """Describes how one unmodulated pulse breaks the limits on a committed gate.

        Its carrier is judged as a committed frequency. Without `drag`, only that and the
        amplitude are.
        """
        transmon = self.transmon(qubit)
        wrong = JudgedGate(transmon, burst, angle_rad).wrong(drag)
        return wrong + self.wrong_values(qubit, {"qubit_frequency": burst.carrier_ghz})


class _AsTwin:
    """One qubit, with as much of a twin as its truth asks for."""

    def __init__(self, chip, qubit, sample_ns):
        self.fabrication = chip.fabrication
        self.readout_at = lambda *_: chip.readout(qubit)
        transmon = chip.transmon(qubit)
        sampled = SampledTransmon(**vars(transmon), sample_ns=sample_ns) if sample_ns else transmon
        self.transmon = lambda *_: sampled
