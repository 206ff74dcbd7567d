"""The truth of a chip that is driven by samples, whose gates differ a little from ideal ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from qubitune.hardware.program import Shape, waveform
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.qubits import TARGET_RABI_GHZ, Fabrication
from qubitune.hardware.twin.stale import stale_values
from qubitune.hardware.twin.transmon import TWO_PI, Transmon, rotation
from tests.support.sampled_drive import Burst, Drive

_STRENGTHS = ("drag_pi", "drag_hpi", "pi", "hpi")


@dataclass(frozen=True)
class PinnedFabrication(Fabrication):
    """Moves each qubit in `near` until those values are as stale as the twin's own would be."""

    near: dict = field(default_factory=dict)

    @cached_property
    def _free(self):
        return Fabrication(self.chip, self.seed, self.faults)

    def _stale_and_wanted(self, target):
        stale = stale_values(self._free, target)
        return stale, stale | self.near.get(target, {})

    def healthy_transmon(self, target):
        drawn, near = super().healthy_transmon(target), self.near.get(target, {})
        stale, wanted = self._stale_and_wanted(target)
        name = next((gate for gate in _STRENGTHS if f"{gate}_amplitude" in near), "control")
        gain = stale["control_amplitude"] / drawn.amplitude_for(TARGET_RABI_GHZ)

        def excess(log_weaker):
            rate = drawn.rabi_ghz_per_amplitude / np.exp(log_weaker)
            trial = replace(drawn, rabi_ghz_per_amplitude=rate)
            if name == "control":
                return gain * trial.amplitude_for(TARGET_RABI_GHZ) - wanted["control_amplitude"]
            amplitude = gates.area_amplitude(trial, gates.gate_of(name, near))
            return gain * amplitude - near[f"{name}_amplitude"]

        weaker = np.exp(brentq(excess, -10, 10))
        t1_ns = near.get("t1", drawn.t1_ns * 1e-3) * 1e3
        echo_ns = near.get("t2_echo", drawn.t2_echo_ns / drawn.t1_ns * t1_ns * 1e-3) * 1e3
        echo_ns = min(echo_ns, 2 * t1_ns)
        wander = drawn.wander_rad_per_ns * drawn.t2_echo_ns / echo_ns
        if star_ns := min(near.get("t2_star", 0) * 1e3, echo_ns):
            wander = np.sqrt(2 * (1 - star_ns / echo_ns)) / star_ns
        moved = {name: wanted[name] - value for name, value in stale.items()}
        return replace(
            drawn,
            frequency_ghz=drawn.frequency_ghz + moved["qubit_frequency"],
            anharmonicity_ghz=drawn.anharmonicity_ghz + moved["anharmonicity"],
            rabi_ghz_per_amplitude=drawn.rabi_ghz_per_amplitude / weaker,
            t1_ns=t1_ns,
            dephasing_per_ns=1 / echo_ns - 0.5 / t1_ns,
            wander_rad_per_ns=wander,
        )

    def _healthy_resonator(self, target):
        drawn = super()._healthy_resonator(target)
        stale, wanted = self._stale_and_wanted(target)
        moved_ghz = wanted["readout_frequency"] - stale["readout_frequency"]
        stronger = wanted["readout_amplitude"] / stale["readout_amplitude"]
        return replace(
            drawn,
            frequency_ghz=drawn.frequency_ghz + moved_ghz,
            critical_amplitude=drawn.critical_amplitude * stronger,
        )


@dataclass(frozen=True)
class SampledTransmon(Transmon):
    """For the twin's judges of gates: it plays each of their trial pulses as samples."""

    sample_ns: float = 1.0

    def samples(self, shape, length_ns, beta):
        return waveform(shape, length_ns, beta, round(length_ns / self.sample_ns))

    def pulses(self, shape, settings, noise):
        return np.stack([self._pulse(shape, *row, noise) for row in settings])

    def _pulse(self, shape, carrier_ghz, amplitude, length_ns, beta, noise):
        samples = amplitude * self.samples(shape, length_ns, beta)
        plain = Transmon(**{name: getattr(self, name) for name in Transmon.__dataclass_fields__})
        drive = Drive(plain, [Burst(0.0, carrier_ghz, self.sample_ns, samples)])
        turn = rotation(np.array(TWO_PI * (carrier_ghz - self.frequency_ghz) * length_ns))
        return turn @ drive.propagators(0, len(drive.in_ns), 0.0, length_ns, noise)


@dataclass(frozen=True)
class _GivenPulse(SampledTransmon):
    """Its one pulse is `amplitude * (in_phase + 1j * beta * quadrature)`."""

    in_phase: np.ndarray = None
    quadrature: np.ndarray = None

    def samples(self, shape, length_ns, beta):
        return self.in_phase + 1j * beta * self.quadrature


class JudgedGate:
    """Samples played at the qubit's true frequency, as a turn about their own axis.

    `amplitude` and `beta` are in the units of `best_amplitude` and `best_beta`.
    """

    def __init__(self, transmon, burst, angle_rad):
        samples = np.asarray(burst.samples, dtype=complex)
        length_ns = len(samples) * burst.sample_ns
        self.gate = gates.Gate(Shape.SQUARE, length_ns, angle_rad)
        # Scaled to a mean of 1, the envelope has a square pulse's area, where the searches start.
        self.amplitude = abs(samples.mean())
        samples = samples / samples.mean()
        slope = np.gradient(samples.real, burst.sample_ns)
        self.beta = float(samples.imag @ slope / max(slope @ slope, 1e-30))
        self.transmon = _GivenPulse(
            **vars(transmon),
            sample_ns=burst.sample_ns,
            in_phase=samples.real,
            quadrature=samples.imag / self.beta if abs(self.beta) > 1e-9 else slope,
        )
        self.error = self._error(self.amplitude, self.beta)
        self.best_amplitude = gates.best_amplitude(self.transmon, self.gate, self.beta)

    def _error(self, amplitude, beta):
        return float(gates.gate_error(self.transmon, self.gate, amplitude, beta)[0])

    def wrong(self, drag):
        found = []
        if not abs(off := self.amplitude / self.best_amplitude - 1) <= 0.005:
            found.append(f"the amplitude is off by {off:.2%}")
        if drag:
            best = gates.best_drag(self.transmon, self.gate)
            if not abs(self.beta / best[1] - 1) <= 0.2:
                found.append(f"beta is {self.beta:.3g} ns, and should be {best[1]:.3g}")
            if not self.error - (least := self._error(*best)) <= max(0.25 * least, 5e-5):
                found.append(f"the error is {self.error:.3g}, and could be {least:.3g}")
        return found
