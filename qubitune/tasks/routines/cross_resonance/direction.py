"""One of a coupling's two directions, with what its stored values say of the two transmons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qubitune.hardware.program import Play, Swept, waveform
from qubitune.model import parameters as p
from qubitune.model.task_spec import Input
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.transmons import (
    LOWER,
    EchoErrors,
    Transmons,
    echo_errors,
)
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns

COUPLING_HINTS = tuple(
    Input(parameter=each, required=False) for each in (p.STATIC_ZZ, p.COUPLING_STRENGTH)
)

# In place of values that are not stored. They guide choices, which the data then check.
USUAL_ANHARMONICITY_GHZ, USUAL_EXCHANGE_GHZ, _USUAL_LIFETIME_NS = -0.33, 0.008, 30e3
USUAL_CROSSTALK, USUAL_WARMTH = 0.06, 0.03
USUAL_COMPRESSION = 0.15
"""The share of a full-scale drive that its amplifier is taken to lose."""
# A coupling that seems weaker is measured as if it had this, and the data decide.
_LEAST_EXCHANGE_GHZ, _UNSEEN_ZZ_GHZ = 0.0005, 2e-6


@dataclass(frozen=True)
class Direction:
    pair: Pair
    control: str
    target: str

    @classmethod
    def allowed(cls, pair: Pair) -> list["Direction"]:
        return [
            cls(pair, control, target)
            for control, target in (pair.qubits, pair.qubits[::-1])
            if (band := pair.context.qubits[control].cross_band)
            and band[0] <= pair.values[target]["qubit_frequency"] <= band[1]
        ]

    @property
    def is_reversed(self) -> bool:
        return self.control != self.pair.qubits[0]

    @property
    def spectators(self) -> Mapping[str, Mapping[str, float]]:
        return self.pair.context.qubits[self.control].spectators

    def frequency_ghz(self, qubit: str) -> float:
        return self.pair.values[qubit]["qubit_frequency"]

    def anharmonicity_ghz(self, qubit: str) -> float:
        own = self.pair.context.qubits[qubit]
        return {"anharmonicity": USUAL_ANHARMONICITY_GHZ, **own.design, **own.inputs}[
            "anharmonicity"
        ]

    def max_amplitude(self, qubit: str) -> float:
        return self.pair.context.qubits[qubit].max_amplitude

    @property
    def detuning_ghz(self) -> float:
        return self.frequency_ghz(self.control) - self.frequency_ghz(self.target)

    @cached_property
    def exchange_ghz(self) -> float:
        stored = self.pair.context.inputs
        if (stored_mhz := stored.get(p.COUPLING_STRENGTH.name)) is not None:
            return max(stored_mhz * 1e-3, _LEAST_EXCHANGE_GHZ)
        if (zz_mhz := stored.get(p.STATIC_ZZ.name)) is None:
            return USUAL_EXCHANGE_GHZ
        # A ZZ too small to give the coupling still bounds it.
        lines_ghz = self.frequency_ghz(self.target), self.anharmonicity_ghz(self.target)
        usual_ghz = abs(self.zz_with(*lines_ghz, USUAL_EXCHANGE_GHZ)) + 1e-9
        share = math.sqrt((abs(zz_mhz) * 1e-3 + _UNSEEN_ZZ_GHZ) / usual_ghz)
        return max(min(share, 1.0) * USUAL_EXCHANGE_GHZ, _LEAST_EXCHANGE_GHZ)

    @property
    def transmons(self) -> Transmons:
        anharmonicities_ghz = map(self.anharmonicity_ghz, (self.control, self.target))
        return Transmons._make((self.detuning_ghz, *anharmonicities_ghz, self.exchange_ghz))

    @property
    def static_zz_ghz(self) -> tuple[float, float]:
        """With its error."""
        if (stored_mhz := self.pair.context.inputs.get(p.STATIC_ZZ.name)) is not None:
            return stored_mhz * 1e-3, abs(stored_mhz) * 5e-5 + 1e-5
        lines_ghz = self.frequency_ghz(self.target), self.anharmonicity_ghz(self.target)
        zz_ghz = self.zz_with(*lines_ghz, self.exchange_ghz)
        return zz_ghz, abs(zz_ghz) + 1e-4

    def zz_with(self, frequency_ghz: float, anharmonicity_ghz: float, exchange_ghz: float) -> float:
        """Of the control and such a neighbour: how far the states 20 and 02 push 11."""
        apart_ghz = self.frequency_ghz(self.control) - frequency_ghz
        gaps_ghz = -apart_ghz - self.anharmonicity_ghz(self.control), apart_ghz - anharmonicity_ghz
        coupling_ghz = math.sqrt(8) * exchange_ghz
        return (
            sum(math.copysign(math.hypot(gap, coupling_ghz) - abs(gap), gap) for gap in gaps_ghz)
            / 2
        )

    @cached_property
    def echo(self) -> Play:
        return self.pair.x180(self.control)

    @cached_property
    def echo_errors(self) -> EchoErrors:
        """With crosstalk in quadrature, which is between its best and its worst."""
        return echo_errors(self.transmons, self.echo, 1j * USUAL_CROSSTALK)

    def quarter_turn(self, phase_rad: Swept, where: ArrayLike, control: ArrayLike) -> Play:
        """The target's X90, at points where the control is in these states."""
        pulse = self.pair.x90(self.target, phase_rad, where)
        return self._detuned(pulse, self.target, "drag_hpi", control)

    def half_turn(self, phase_rad: Swept, control: ArrayLike, where: ArrayLike = True) -> Play:
        pulse = self.pair.x180(self.target, phase_rad, where)
        return self._detuned(pulse, self.target, "drag_pi", control)

    def control_quarter_turn(self, phase_rad: Swept, target: ArrayLike) -> Play:
        """The control's X90, at points where the target is excited by these shares."""
        pulse = self.pair.x90(self.control, phase_rad)
        return self._detuned(pulse, self.control, "drag_hpi", target)

    def _detuned(self, pulse: Play, qubit: str, gate: str, other: ArrayLike) -> Play:
        """One excited qubit shifts the other by the ZZ, which a change of beta makes up for."""
        stored = GatePulse.stored(self.pair.context.qubits[qubit], gate)
        angle_rad = np.pi if gate == "drag_pi" else np.pi / 2
        weights = np.cos(angle_rad * (stored.turned_shares - 0.5))
        rates = angle_rad * stored.heights / stored.area_ns
        shift = 2 * np.pi * self.static_zz_ghz[0] * weights.sum() / (rates**2 @ weights)
        return replace(pulse, beta=pulse.beta + shift * np.asarray(other))

    @cached_property
    def rabi_ghz_per_amplitude(self) -> dict[str, float]:
        """From the area of each qubit's π pulse."""
        pulses = {qubit: self.pair.x180(qubit) for qubit in self.pair.qubits}
        return {
            qubit: 0.5
            / float(
                pi.amplitude
                * pi.duration_ns
                * waveform(pi.shape, pi.duration_ns, 0, 32).real.mean()
            )
            for qubit, pi in pulses.items()
        }

    def decay_rates(self, qubit: str) -> Array:
        """1/T1 and 1/T2 echo, per ns."""
        own = self.pair.context.qubits[qubit]
        lifetimes_ns = (lifetime_ns(own, name) or _USUAL_LIFETIME_NS for name in ("t1", "t2_echo"))
        return np.array([1 / each for each in lifetimes_ns])

    @property
    def has_lifetimes(self) -> bool:
        return all({"t1", "t2_echo"} <= values.keys() for values in self.pair.values.values())

    @property
    def fading_per_ns(self) -> float:
        """Of the target's signal as it turns. A flip of the control also ends it."""
        return float(self.decay_rates(self.target).mean() + self.decay_rates(self.control)[0] / 2)

    @property
    def wander_ghz(self) -> float:
        """One sigma of the target's frequency from shot to shot."""
        if not (t2_star_ns := lifetime_ns(self.pair.context.qubits[self.target], "t2_star")):
            return 0.0
        slow_share = max(1 - t2_star_ns * self.decay_rates(self.target)[1], 0.0)
        return math.sqrt(2 * slow_share) / (2 * math.pi * t2_star_ns)

    def control_rabi_ghz(self, amplitude: Array | float) -> Array:
        compressed = amplitude * (1 - USUAL_COMPRESSION * np.square(amplitude))
        return np.asarray(self.rabi_ghz_per_amplitude[self.control] * compressed)

    def dressed(self, rabi_ghz: Array) -> tuple[Array, Array]:
        """The control's three levels under a drive at the target's frequency, in its frame: their
        energies, and their states as columns."""
        bare_ghz = self.detuning_ghz * np.arange(3.0)
        bare_ghz[2] += self.anharmonicity_ghz(self.control)
        drive = np.multiply.outer(rabi_ghz, LOWER + LOWER.T) / 2
        energies_ghz, states = np.linalg.eigh(np.diag(bare_ghz) + drive)
        # Coupled levels repel, so they keep their order.
        places = np.argsort(np.argsort(bare_ghz))
        return energies_ghz[..., places], states[..., places]

    def mixing(self, rabi_ghz: Array) -> float:
        """How much of the control's 0 and 1 the drive moves to other levels."""
        return float(2 - np.sum(np.diag(self.dressed(rabi_ghz)[1])[:2] ** 2))

    def passed_on_ghz(self, rabi_ghz: Array) -> Array:
        """The Rabi rate that the coupling passes to a neighbour, for the control's 0 and 1."""
        states = self.dressed(rabi_ghz)[1][..., :2]
        return np.asarray(2 * self.exchange_ghz * np.sum(states * (LOWER @ states), axis=-2))

    def zx_ghz(self, rabi_ghz: Array) -> Array:
        return np.asarray(np.abs(np.diff(self.passed_on_ghz(rabi_ghz))[..., 0]) / 2)
