"""Where the state 11 meets the one with the higher qubit in level 2, and the gate that goes there.

If the qubits lie further apart than the anharmonicity, a flux pulse lowers the higher one to get
there. Otherwise it lowers the lower one. Neither way crosses the resonance of 01 and 10.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.flux import reach, stored_line
from qubitune.hardware.program import Swept
from qubitune.model import parameters as p
from qubitune.model.chip import directed
from qubitune.model.statuses import FitReliability
from qubitune.model.task_spec import Input, Output
from qubitune.tasks.routines.flux.curve import CURVE_HINTS, charging_ghz
from qubitune.tasks.routines.pairs.pair import CZ_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Context, Estimate, Finding

SETTING_INPUTS = tuple(Input(parameter=each) for each in p.CZ_SETTING)
UNVERIFIED_OUTPUTS = tuple(Output(parameter=each, provisional=True) for each in p.CZ_SETTING)
"""Only CheckCZ gives a gate that may be committed."""
PULSED_QUBIT_INPUTS = tuple(
    {each.parameter.name: each for each in (*CURVE_HINTS, *CZ_QUBIT_INPUTS)}.values()
)

RAMPS_LOST = 1.6
"""A lobe swings for its length less about this many ramps, which pass mostly off resonance."""
# For the flux line to settle, and for the skew between it and the drives.
_PADDING_NS = 4.0
# One sigma of an anharmonicity that is stored, with the shifts by the coupling, or only guessed.
_STORED_ERROR_GHZ, _GUESSED_ERROR_GHZ = 0.002, 0.04
_USUAL_LIFETIME_NS = 20e3
# Of an echo, with its readouts.
_OTHER_PULSES = 6


@dataclass(frozen=True, eq=False)
class Resonance:
    pair: Pair
    pulsed: str
    partner: str

    @classmethod
    def stored(cls, pair: Pair) -> Self:
        return cls(pair, *directed(pair.qubits, pair.context.inputs))

    @property
    def higher(self) -> str:
        return max(self.pair.qubits, key=self.frequency_ghz)

    @property
    def lower(self) -> str:
        """It falls to 0 as the other rises to level 2, so any readout of it shows the swing."""
        return self.partner if self.higher == self.pulsed else self.pulsed

    @property
    def apart_ghz(self) -> float:
        return self.frequency_ghz(self.higher) - self.frequency_ghz(self.lower)

    @property
    def idle_ghz(self) -> Estimate:
        """How far the state with level 2 lies above 11 without a pulse."""
        anharmonicity = self.anharmonicity_ghz(self.higher)
        return anharmonicity._replace(value=self.apart_ghz + anharmonicity.value)

    @property
    def sign(self) -> float:
        """Of that distance, if this pulsed qubit is the right one."""
        return 1.0 if self.pulsed == self.higher else -1.0

    @property
    def drop_ghz(self) -> float:
        """By how much the pulse must lower its qubit."""
        return max(self.sign * self.idle_ghz.value, self.idle_ghz.error)

    @property
    def is_possible(self) -> bool:
        idle = self.idle_ghz
        return bool(self.line.flux_range) and self.sign * idle.value > -2 * idle.error

    @property
    def line(self) -> Context:
        return self.pair.context.qubits[self.pulsed]

    @property
    def coherence_ns(self) -> float:
        """Of a superposition in which both qubits take part."""
        rates = (
            1 / (lifetime_ns(own, "t2_star") or lifetime_ns(own, "t2_echo") or _USUAL_LIFETIME_NS)
            for own in self.pair.context.qubits.values()
        )
        return 1 / sum(rates)

    @property
    def most_cycles(self) -> float:
        """Of a gate and a spacer in one shot, where the backend limits a point's pulses."""
        return ((self.pair.context.capabilities.upload_pulses or math.inf) - _OTHER_PULSES) / 4

    def frequency_ghz(self, qubit: str) -> float:
        return self.pair.values[qubit][p.QUBIT_FREQUENCY.name]

    def anharmonicity_ghz(self, qubit: str) -> Estimate:
        own = self.pair.context.qubits[qubit]
        error = _STORED_ERROR_GHZ if p.ANHARMONICITY.name in own.inputs else _GUESSED_ERROR_GHZ
        return Estimate(-charging_ghz({**own.design, **own.inputs}), error)

    def reach(self, sign: float) -> float:
        """The size of the largest pulse of that sign that the line may carry."""
        if self.line.flux_range is None or p.FLUX_BIAS.name not in self.line.inputs:
            return 0.0
        return reach(stored_line(self.line.inputs), self.line.flux_range, sign)

    def within_reach(self, amplitude: float) -> float:
        return float(np.clip(amplitude, -self.reach(-1), self.reach(1)))

    def length_ns(self, wanted_ns: float) -> float:
        """The nearest that the backend plays, other than none."""
        context = self.pair.context
        least_ns = max(context.capabilities.shortest_ns, context.capabilities.sample_period_ns)
        return float(context.on_grid(max(wanted_ns, least_ns)))

    def gate(self, first: Swept, second: Swept, length_ns: Swept, ramp_ns: float) -> CZ:
        """Without its virtual Z turns."""
        padding_ns = self.length_ns(_PADDING_NS)
        return CZ(self.pulsed, self.partner, first, second, length_ns, ramp_ns, padding_ns)

    def values(self, gate: CZ) -> dict[str, Estimate]:
        """A setting is exact. How good it is shows in the gate's error."""
        numbers = {
            p.CZ_REVERSED: self.pair.column(self.pulsed),
            p.CZ_AMPLITUDE: gate.amplitude,
            p.CZ_SECOND_AMPLITUDE: gate.second_amplitude,
            p.CZ_LENGTH: gate.length_ns,
            p.CZ_RAMP: gate.ramp_ns,
            p.CZ_PADDING: gate.padding_ns,
            p.CZ_PULSED_PHASE: gate.pulsed_phase_rad,
            p.CZ_PARTNER_PHASE: gate.partner_phase_rad,
        }
        return {each.name: Estimate(float(number), 0.0) for each, number in numbers.items()}

    def unplayable(self, gate: CZ) -> Finding | None:
        """If a stored gate asks for more than the line or the backend gives."""
        amplitudes = [float(each) for each in gate.amplitudes]
        times_ns = np.array([gate.length_ns, gate.padding_ns])
        if not amplitudes[0]:
            reason = "The stored gate's flux pulse has no amplitude."
        elif any(self.within_reach(each) != each for each in amplitudes):
            reason = f"The stored gate's pulse leaves the flux range of Q{self.pulsed}."
        elif not np.allclose(self.pair.context.on_grid(times_ns), times_ns):
            reason = "The stored gate's length or padding is off the backend's time grid."
        else:
            return None
        return Finding("UNPLAYABLE", reason, reliability=FitReliability.NO_FIT)


def wrapped(angle_rad: float) -> float:
    return math.remainder(angle_rad, math.tau)
