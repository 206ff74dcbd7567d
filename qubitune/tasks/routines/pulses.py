"""The calibrated pulses, as programs play them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.gate_forms import gate_length_ns, gate_shape
from qubitune.hardware.program import Measure, Play, Shape, Swept, envelope
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from qubitune.tasks.task import Context

SQUARE_HPI_NS = 250 / TARGET_RABI_RATE_MHZ
"""A square pulse of `control_amplitude` turns the qubit by π/2 in this time."""

_SAMPLES = 64


@dataclass(frozen=True)
class GatePulse:
    frequency_ghz: float
    amplitude: float
    duration_ns: float
    shape: Shape = Shape.SQUARE
    beta: float = 0.0

    @classmethod
    def stored(cls, context: Context, gate: str) -> Self:
        """The gate that the inputs describe, held to the chip's amplitude limit."""
        return cls(
            context.inputs["qubit_frequency"],
            min(context.inputs[f"{gate}_amplitude"], context.max_amplitude),
            float(context.on_grid(gate_length_ns(gate, context.inputs))),
            gate_shape(gate, context.inputs),
            context.inputs.get(f"{gate}_beta", 0.0),
        )

    def play(self, phase_rad: Swept = 0.0, beta: Swept | None = None) -> Play:
        return Play(
            self.frequency_ghz,
            self.amplitude,
            self.duration_ns,
            self.shape,
            phase_rad,
            self.beta if beta is None else beta,
        )

    @property
    def flip(self) -> tuple[Play, ...]:
        """From four of this π/2 pulse. A warm neighbour detunes the qubit in a few shots, by up to
        20 MHz at a collision. A plain flip would then fail, and count as readout error."""
        return tuple(map(self.play, (0.0, np.pi / 2, np.pi / 2, 0.0)))

    @property
    def heights(self) -> NDArray[np.float64]:
        """The envelope at the middles of equal slices of the pulse."""
        times_ns = (np.arange(_SAMPLES) + 0.5) / _SAMPLES * self.duration_ns
        return envelope(self.shape, self.duration_ns, times_ns)

    @property
    def turned_shares(self) -> NDArray[np.float64]:
        """How much of its turn it has made, at those times."""
        return np.asarray((np.cumsum(self.heights) - self.heights / 2) / self.heights.sum())

    @property
    def precessing_ns(self) -> float:
        """A detuned quarter turn acts as a true one with this long a wait on either side."""
        return float(np.cos(np.pi / 2 * self.turned_shares).mean() * self.duration_ns)

    @property
    def fullness(self) -> float:
        """Its mean power over its peak power, as compression feels it."""
        return float(np.sum(self.heights**3) / np.sum(self.heights))

    @property
    def area_ns(self) -> float:
        """The length of a square pulse that turns the qubit as far."""
        return float(self.heights.mean()) * self.duration_ns


def silence(mate: Context, during: Measure) -> Measure:
    """What a mate plays while another qubit is read."""
    return Measure(mate.inputs["readout_frequency"], 0.0, during.duration_ns)


def lengthened(usual: Measure, longest_ns: float, softening: float) -> Measure:
    """A whole number of the usual readout's lengths, which every backend can play. Its amplitude
    falls as that number to the power `softening`."""
    times = max(longest_ns // usual.duration_ns, 1)
    amplitude = usual.amplitude * times**-softening
    return replace(usual, amplitude=amplitude, duration_ns=times * usual.duration_ns)
