"""The gate's three phases, from each qubit's Ramsey fringe across a train of gates.

Each count of gates says how many turns the next has made. Every train holds the same waits, so the
train without gates shows all that they and the qubits' own pulses add. A single gate plays without
them: their ZZ would turn the share of a warm qubit's fringe that the gate then flips.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Align, Channel, Port, Program, Readings, Repeat, Sweep, Wait
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex
from qubitune.tasks.routines.cz.resonance import Resonance, wrapped
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import measure_to, pooled_points
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

# As long as the qubits' own gates that lie between two CZs of a circuit.
_GAP_NS = 48.0
# Of the coherence across the longest train, as an exponent.
_MOST_GATES, _FADING = 16, 0.9
# A fringe is read only if its phase is known this well.
_MOST_ERROR_RAD = 0.4
# By probed qubit (pulsed, partner) and the other's state, the sum of which phases it shows.
_SHOWN = np.array([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1]], dtype=float)
# The average error is this form of the pulsed qubit's, the partner's and the conditional phase.
_ERROR_FORM = np.array([[4, 0, 2], [0, 4, 2], [2, 2, 3]]) / 20


@dataclass(frozen=True)
class GatePhases:
    """Arrays have a row for each count of gates, from none up, and a column for each fringe."""

    gate: CZ
    counts: Array
    fringes: Complex
    """Less the conditional phase of a perfect gate, and each with the phase of the waits."""
    sigma: Array
    joint: Joint

    def pooled(self, later: "GatePhases") -> "GatePhases":
        fringes, sigma = pooled_points((self.fringes, self.sigma), (later.fringes, later.sigma))
        return replace(later, fringes=fringes, sigma=sigma)

    @property
    def errors_rad(self) -> Array:
        """Of the pulsed qubit's, the partner's and the conditional phase."""
        return self._solved[0]

    @property
    def conditional_rad(self) -> Estimate:
        return Estimate(float(self.errors_rad[2]), math.sqrt(self._solved[1][2, 2]))

    @property
    def error(self) -> Estimate:
        """What these give the gate. Noise only adds to it."""
        errors_rad, covariance = self._solved
        slope, spread = 2 * _ERROR_FORM @ errors_rad, _ERROR_FORM @ covariance
        variance = slope @ covariance @ slope + 2 * np.trace(spread @ spread)
        return Estimate(float(errors_rad @ _ERROR_FORM @ errors_rad), math.sqrt(variance))

    @property
    def unknown_error(self) -> float:
        """What the noise leaves of the error, once they are corrected."""
        return float(np.trace(_ERROR_FORM @ self._solved[1]))

    @property
    def corrected(self) -> CZ:
        """Each qubit takes half of the conditional phase's error, which then costs least."""
        pulsed_rad, partner_rad = self.errors_rad[:2] + self.errors_rad[2] / 2
        return replace(
            self.gate,
            pulsed_phase_rad=wrapped(self.gate.pulsed_phase_rad + pulsed_rad),
            partner_phase_rad=wrapped(self.gate.partner_phase_rad + partner_rad),
        )

    def wander_rad2(self, dephased: float) -> float:
        """The least variance that slow flux noise gives the pulsed qubit's phase in a gate. It is
        by how much sooner its fringes fade than the partner's, and than that loss a gate says."""
        sizes = np.abs(self.fringes[[0, -1]]).reshape(2, 2, 2).mean(axis=2)
        pulsed, partner = (sizes[1] + [2 * self.sigma[-1].mean(), 0.0]) / sizes[0]
        count = float(self.counts[-1])
        return 2 * max(math.log(partner / pulsed) - count * dephased, 0.0) / count**2

    @property
    def r2(self) -> float:
        """Of the fringes, each at the size that it has."""
        turned = self.fringes[0] * np.exp(1j * np.outer(self.counts, _SHOWN @ self.errors_rad))
        misses = np.abs(self.fringes) * turned / np.abs(turned) - self.fringes
        return 1 - float(np.sum(np.abs(misses) ** 2) / np.sum(np.abs(self.fringes) ** 2))

    @property
    def traces(self) -> tuple[Trace, ...]:
        qubits, traces = (self.gate.pulsed, self.gate.partner), []
        for at, (probed, state) in enumerate(product((0, 1), repeat=2)):
            slope = float(_SHOWN[at] @ self.errors_rad)
            turned = self.fringes[:, at] / self.fringes[0, at] * np.exp(-1j * slope * self.counts)
            traces.append(
                Trace(
                    f"Q{qubits[probed]} (Q{qubits[1 - probed]} = {state})",
                    "gates",
                    self.counts,
                    slope * self.counts + np.angle(turned),
                    slope * self.counts,
                    y_label="phase (rad)",
                    sigma=np.minimum(self._errors_rad[:, at], np.pi),
                    model=partial(np.multiply, slope),
                    panel="Phases",
                )
            )
        return tuple(traces)

    @property
    def _errors_rad(self) -> Array:
        # Noise alone gives a fringe about one sigma of size.
        sizes = np.sqrt(np.maximum(np.abs(self.fringes) ** 2 - self.sigma**2, 1e-6))
        return np.asarray(self.sigma / sizes)

    @cached_property
    def _solved(self) -> tuple[Array, Array]:
        noise_rad = np.hypot(self._errors_rad[1:], self._errors_rad[0])
        turned = self.fringes[1:] / self.fringes[0]
        first = np.angle(turned[0])
        conditional = np.angle(turned[0, 1] / turned[0, 0] + turned[0, 3] / turned[0, 2])
        errors_rad, covariance = np.array([first[0], first[2], conditional]), np.pi**2 * np.eye(3)
        for count, own, own_rad in zip(self.counts[1:], turned, noise_rad, strict=True):
            shown = count * _SHOWN
            doubt_rad = np.sqrt(np.diag(shown @ covariance @ shown.T))
            is_read = (count == 1) | (
                (own_rad < _MOST_ERROR_RAD) & (doubt_rad < 2 * _MOST_ERROR_RAD)
            )
            weighted = shown.T * is_read / own_rad**2
            covariance = np.linalg.inv(np.linalg.inv(covariance) + weighted @ shown)
            surprise_rad = np.angle(own * np.exp(-1j * shown @ errors_rad))
            errors_rad = errors_rad + covariance @ weighted @ surprise_rad
        return errors_rad, covariance


def measure_phases(
    resonance: Resonance, gate: CZ, faded: float, budget: ShotBudget, sigma: float
) -> Generator[Program, Readings, GatePhases]:
    """One flux pulse takes about the share `faded` of its qubit's coherence. `sigma` is that of
    each point's z."""
    pair, gap_ns = resonance.pair, resonance.length_ns(_GAP_NS)
    fading = faded + float(gate.gate_ns + gap_ns) / resonance.coherence_ns
    affordable = min(_FADING / fading, 2 * resonance.most_cycles)
    # An even count gives both states of the other qubit one phase, so a warm one does no harm.
    most = int(np.clip(2 * (affordable // 2), 2, _MOST_GATES))
    counts = np.unique([0, 1, 4 if most > 6 else most, most])
    played, flipped, phases_rad = np.array(list(product(counts, (0, 1), (0, np.pi / 2)))).T
    line, gaps_ns = Channel(Port.FLUX, gate.pulsed), gap_ns * (played != 1)

    def sweep(probed: str, other: str) -> Sweep:
        return pair.sweep(
            *(pair.x180(other, where=flipped), Align(), pair.x90(probed), Align()),
            Repeat((*gate.steps(), Wait(gaps_ns, line)), played.astype(np.int64)),
            *(Wait((most - played) * gaps_ns, line), Align(), pair.x90(probed, phases_rad)),
        )

    qubits = gate.pulsed, gate.partner
    sweeps = sweep(*qubits), sweep(*qubits[::-1])
    joint = yield from measure_to(sigma, pair, budget, gate.pulsed, *sweeps, single_shot=True)
    points = np.arange(2 * len(played))
    columns = np.repeat([pair.column(qubit) for qubit in qubits], len(played))

    others = 1 - columns

    def by_state(values: Array) -> Array:
        """By count, probed qubit and last pulse, a column with each state of the other qubit."""
        return values.reshape(2, len(counts), 2, 2).transpose(1, 0, 3, 2)[..., None]

    z, errors = (
        by_state(each[points, columns] / joint.start[points, columns])
        for each in (joint.z, np.hypot(joint.sigma, joint.reference_sigma))
    )
    # What the point before left excited of the other qubit gives a share of its other fringe.
    own = by_state((1 + joint.start[points, others]) / 2)
    unmixing = np.linalg.inv(np.where(np.eye(2), own, 1 - own))
    cosine, sine = (unmixing @ z).transpose(2, 0, 1, 3, 4).reshape(2, len(counts), 4)
    errors = np.sqrt(unmixing**2 @ errors**2).mean(axis=2).reshape(len(counts), 4)
    perfect = (-1.0) ** np.outer(counts, _SHOWN[:, 2])
    fringes = -(cosine + 1j * sine) * perfect
    fringes[1] *= np.exp(1j * np.angle(fringes[0]))
    return GatePhases(gate, counts.astype(float), fringes, errors, joint)
