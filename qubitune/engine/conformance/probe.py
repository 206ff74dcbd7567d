"""One qubit under test: its pulses, and the record of a check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import Capabilities
from qubitune.hardware.program import Measure, Play, Repeat, Step, Sweep, Swept
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

NEEDED = ("qubit_frequency", "control_amplitude", "readout_frequency", "readout_amplitude")
QUARTER_TURN_NS = 250 / TARGET_RABI_RATE_MHZ

_REST_LIFETIMES, _USUAL_T1_US, _LEAST_REST_NS = 6.0, 80.0, 20e3


class Check(NamedTuple):
    name: str
    target: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Probe:
    target: str
    values: Mapping[str, float]
    capabilities: Capabilities
    max_amplitude: float

    @property
    def rest_ns(self) -> float:
        t1_ns = 1e3 * self.values.get("t1", _USUAL_T1_US)
        return max(round(_REST_LIFETIMES * t1_ns, -2), _LEAST_REST_NS)

    def drive(self, duration_ns: Swept = QUARTER_TURN_NS, phase_rad: Swept = 0.0) -> Play:
        amplitude = min(self.values["control_amplitude"], self.max_amplitude)
        on_grid_ns = self.capabilities.on_grid(duration_ns)
        length_ns = on_grid_ns if on_grid_ns.ndim else float(on_grid_ns)
        return Play(self.values["qubit_frequency"], amplitude, length_ns, phase_rad=phase_rad)

    def sweep(self, *steps: Step) -> Sweep:
        amplitude = min(self.values["readout_amplitude"], self.max_amplitude)
        duration_ns = self.capabilities.readout_ns(self.target)
        return Sweep(steps, Measure(self.values["readout_frequency"], amplitude, duration_ns))

    def flips(self, which: NDArray[np.int64]) -> Sweep:
        """A π pulse at each point that has a 1."""
        return self.sweep(Repeat((self.drive(2 * QUARTER_TURN_NS),), which))
