"""The weak flux pulse between the gates of a train, which sets how their leaks add up.

What each gate leaks adds to the rest only if the two states keep their phase from gate to gate.
No virtual Z changes that phase, and a wait changes it only in the large steps of the time grid.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Step, Swept
from qubitune.tasks.routines.cz.resonance import Resonance

MOST_TURNS = 1.6
SCALE_ERROR = 0.12
"""One sigma of its turns, as a share, since the qubit's curve is not quite a parabola."""
_RAMP_NS, _LEAST_LOBE_NS = 4.0, 20.0
# The frequency falls with the square of the envelope, so two raised cosines count for 3/4 of one.
_RAMPS_LOST = 1.25
# For each turn, it takes the qubit at most this share of the way to the resonance.
_DROP_SHARE = 1 / 8


@dataclass(frozen=True)
class Spacer:
    one_turn: CZ
    """Two lobes, as the gate has."""

    @classmethod
    def beside(cls, resonance: Resonance, gate: CZ) -> Self:
        """For a gate whose lobes are near the resonance, which tells how the line acts."""
        drop_ghz, lost_ns = resonance.drop_ghz, _RAMPS_LOST * _RAMP_NS
        wanted_ns = max(_LEAST_LOBE_NS, lost_ns + 0.5 / (_DROP_SHARE * drop_ghz))
        lobe_ns = resonance.length_ns(wanted_ns)
        first, second = float(gate.amplitudes[0]), float(gate.amplitudes[-1])
        # On a parabola this holds however far from its top the qubit is biased.
        size = math.sqrt(abs(first * second) / (2 * (lobe_ns - lost_ns) * drop_ghz))
        own = math.copysign(size, first)
        other = -own if resonance.reach(-first) > size * math.sqrt(MOST_TURNS) else own
        return cls(CZ(gate.pulsed, gate.partner, own, other, lobe_ns, _RAMP_NS, 0.0))

    @property
    def duration_ns(self) -> float:
        return float(self.one_turn.gate_ns)

    def steps(self, turns: Swept) -> tuple[Step, ...]:
        """They turn the pulsed qubit by about that much, and take as long for none."""
        return self.one_turn.flux_steps(np.sqrt(turns))
