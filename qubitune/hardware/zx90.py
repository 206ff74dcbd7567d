"""The echoed cross-resonance gate that a coupling's stored values describe.

It is exp(-i·(π/4)·Z⊗X): the target turns by +90° about X if the control is in 0, and by -90° if
it is in 1. A flat top plays on the control's line at the target's frequency, beside a tone on the
target's own line. Then come the control's DRAG π pulse, both tones negated, and the π pulse again.
"""

import cmath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.gate_forms import gate_length_ns, gate_shape
from qubitune.hardware.program import Align, Channel, Play, Port, Shape, Step, Swept
from qubitune.model.chip import directed

Values = Mapping[str, float]
SweptComplex = complex | NDArray[np.complex128]

ECHO = tuple(f"drag_pi_{part}" for part in ("amplitude", "length", "beta", "sigma", "lowered"))
"""The control's values that are part of the gate."""


@dataclass(frozen=True, eq=False)
class ZX90:
    """Any of its settings may be swept. A complex amplitude holds the tone's phase."""

    control: str
    target: str
    frequency_ghz: float
    """The target's."""
    echo: Play
    cross: SweptComplex
    tone: SweptComplex
    """On the target: the cancelling tone and the rotary tone together."""
    duration_ns: Swept
    """Of each half, with its ramps."""
    ramp_ns: float
    cross_beta: Swept = 0.0
    tone_beta: Swept = 0.0

    @classmethod
    def stored(cls, values: Values, qubits: Mapping[str, Values]) -> Self:
        """From a coupling's values, and its qubits' in the order of its id."""
        control, target = directed(list(qubits), values)
        cancel = cmath.rect(values["cancel_amplitude"], values["cancel_phase"])
        return cls(
            control,
            target,
            qubits[target]["qubit_frequency"],
            drag_pulse("drag_pi", control, qubits[control]),
            cmath.rect(values["cr_amplitude"], values["cr_phase"]),
            cancel + values["rotary_amplitude"],
            values["cr_duration"],
            values["cr_ramptime"],
            values["cr_beta"],
            values["cancel_beta"],
        )

    @property
    def gate_ns(self) -> Swept:
        return 2 * (self.duration_ns + self.echo.duration_ns)

    @property
    def target_channels(self) -> tuple[Channel, Channel]:
        """Both play at the target's frequency, so a virtual Z of the target shifts both."""
        return Channel(Port.CROSS, self.control), Channel(Port.DRIVE, self.target)

    def half(self, sign: int = 1) -> tuple[Step, ...]:
        """The two tones, once every channel is free. They end before anything else starts."""
        shape = Shape.flat_top(self.ramp_ns)

        def play(amplitude: SweptComplex, beta: Swept, channel: Channel) -> Play:
            signed = np.multiply(sign, amplitude)
            size, phase_rad = np.abs(signed), np.angle(signed)
            return Play(self.frequency_ghz, size, self.duration_ns, shape, phase_rad, beta, channel)

        cross, own = self.target_channels
        tones = play(self.cross, self.cross_beta, cross), play(self.tone, self.tone_beta, own)
        return Align(), *tones, Align()

    def steps(self) -> tuple[Step, ...]:
        return *self.half(), self.echo, *self.half(-1), self.echo, Align()


def drag_pulse(gate: str, qubit: str, values: Values) -> Play:
    """A qubit's stored DRAG gate about +X, in a coupling's program."""
    return Play(
        values["qubit_frequency"],
        values[f"{gate}_amplitude"],
        gate_length_ns(gate, values),
        gate_shape(gate, values),
        beta=values[f"{gate}_beta"],
        channel=Channel(Port.DRIVE, qubit),
    )
