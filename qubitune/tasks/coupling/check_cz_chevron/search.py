"""The search for the pulse amplitude at which 11 swings over, along one sign of the pulse."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Align, Program, Readings
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cz.probes import Probe, ProbeData, Prober
from qubitune.tasks.routines.cz.resonance import RAMPS_LOST, Resonance
from qubitune.tasks.routines.flux.curve import FluxCurve
from qubitune.tasks.routines.pairs.joint_readout import Joint
from qubitune.tasks.routines.pairs.rounds import measure_to

RAMP_NS, SIGMA = 4.0, 0.06
# A swing that lasts t is about 0.8/t wide, so a step of this over t cannot pass over it.
_STEP_TURNS = 0.45
# Of the stored curve's amplitude, for a line whose pulses are weaker or stronger than its bias.
_NEAR_SHARE = 0.12
# Of the line's reach. A period of a fifth of the range puts the usual resonance at 0.05.
_LEAST_SHARE = 0.01
_POINTS_A_ROUND = 40
_LEAST_SWUNG, _LEAST_SIGMAS = 0.22, 3.5
# By this much more than the lower qubit, the higher one falls to 0 only at another resonance.
_MOST_FALLEN = 0.25


class Hit(NamedTuple):
    amplitude: float
    seen: ProbeData


@dataclass
class Search:
    prober: Prober
    swing_ns: float
    looked: list[ProbeData] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The amplitudes at which a qubit lost its excitation, but not to the other's level 2."""
    faint: Joint | None = None

    @property
    def resonance(self) -> Resonance:
        return self.prober.resonance

    def probe(self, amplitude: float, swing_ns: float | None = None) -> Probe:
        length_ns = self.resonance.length_ns((swing_ns or self.swing_ns) + RAMPS_LOST * RAMP_NS)
        return Probe(self.resonance.within_reach(amplitude), 0.0, length_ns, RAMP_NS)

    def near(self, amplitude: float) -> Generator[Program, Readings, Hit | None]:
        width = _NEAR_SHARE + self.resonance.idle_ghz.error / self.resonance.drop_ghz
        size = abs(amplitude)
        return (yield from self.between(amplitude, size / (1 + width), size * (1 + width)))

    def between(
        self, sign: float, least: float = 0.0, most: float = math.inf
    ) -> Generator[Program, Readings, Hit | None]:
        """From small pulses up, so that it ends before the resonances that lie further on."""
        reach = self.resonance.reach(sign)
        least, most = max(least, _LEAST_SHARE * reach), min(most, reach)
        if least >= most:
            return None
        step = min(_STEP_TURNS / self.swing_ns / (2 * self.resonance.drop_ghz), 0.1)
        sizes = np.geomspace(least, most, math.ceil(math.log(most / least) / step) + 1)
        for some in np.array_split(sizes, math.ceil(len(sizes) / _POINTS_A_ROUND)):
            amplitudes = np.copysign(some, sign)
            seen = yield from self.prober.measure([self.probe(a) for a in amplitudes], SIGMA)
            if seen.joint.is_faint:
                self.faint = seen.joint
                return None
            self.looked.append(seen)
            for at in _peaks(seen):
                if (yield from self.is_the_resonance(float(amplitudes[at]))):
                    return Hit(float(amplitudes[at]), _part(seen, slice(max(at - 3, 0), at + 4)))
        return None

    def is_the_resonance(self, amplitude: float) -> Generator[Program, Readings, bool]:
        """Only there does the lower qubit fall to 0 because the higher one is excited."""
        resonance = self.resonance
        lower, higher = yield from self.fallen(amplitude, [self.swing_ns])
        both, alone = lower[0, 0], lower[1, 0]
        if both - alone > _LEAST_SWUNG / 1.5 and higher[0, 0] < both + _MOST_FALLEN:
            return True
        if (alone if resonance.pulsed == resonance.lower else higher[2, 0]) > _LEAST_SWUNG:
            self.losses.append(amplitude)
        return False

    def fallen(
        self, amplitude: float, swings_ns: Sequence[float]
    ) -> Generator[Program, Readings, tuple[Array, Array]]:
        """What share of its excitation the lower qubit and the higher one lose. The rows start
        with both excited, the lower and the higher, and each length has a column."""
        resonance, pair = self.resonance, self.resonance.pair
        lengths_ns = np.tile([self.probe(amplitude, each).length_ns for each in swings_ns], 3)
        excited = np.repeat([[1, 1, 0], [1, 0, 1]], len(swings_ns), axis=1)
        qubits = resonance.lower, resonance.higher
        sweep = pair.sweep(
            *(pair.x180(qubit, where=bits) for qubit, bits in zip(qubits, excited, strict=True)),
            Align(),
            *resonance.gate(amplitude, 0.0, lengths_ns, RAMP_NS).flux_steps(),
        )
        # So few points come with few references, which then need more shots.
        budget = pair.budget(3 * self.prober.budget.shots)
        joint = yield from measure_to(SIGMA, pair, budget, qubits[0], sweep, single_shot=True)
        lost = (joint.z + joint.start) / (1 + joint.start)
        lower, higher = (lost[:, pair.column(qubit)].reshape(3, -1) for qubit in qubits)
        return lower, higher


def predicted_size(resonance: Resonance) -> float | None:
    """From the stored curve, if there is one."""
    curve = FluxCurve.stored(resonance.line.inputs)
    return float(curve.offset_for(resonance.drop_ghz)) if curve else None


def _peaks(seen: ProbeData) -> Iterator[int]:
    """The highest point of each run of points at which the lower qubit has fallen."""
    risen = seen.shares - np.clip(np.quantile(seen.shares, 0.3), 0.0, 0.15)
    high = np.flatnonzero(risen > np.maximum(_LEAST_SWUNG, _LEAST_SIGMAS * seen.sigma))
    # A swing of a whole turn leaves a dip between two peaks, which are one resonance.
    for run in np.split(high, np.flatnonzero(np.diff(high) > 2) + 1):
        if len(run):
            yield int(run[risen[run].argmax()])


def _part(seen: ProbeData, points: slice) -> ProbeData:
    return ProbeData(
        seen.probes[points], seen.shares[points], seen.sigma[points], seen.joint.part(points)
    )
