"""The CZ gate that a coupling's stored values describe.

It is diag(1, 1, 1, -1). A flux pulse lowers the *pulsed* qubit until the state 11 meets the one
with the higher qubit in level 2. The pulse has two flat-topped *lobes*, back to back: the first
swings 11 over to that state, and the second swings it back. Virtual Z turns then undo the phase
that each qubit gained by itself.

The lobes have opposite signs where the line's range allows. Such a net-zero pulse cancels slow
flux noise and the line's slow tails, to first order. Lengths lie on the backend's grid, so the
fine settings are the two amplitudes and the ramp, which need not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qubitune.hardware.program import (
    Align,
    Channel,
    Play,
    Port,
    Shape,
    ShiftPhase,
    Step,
    Swept,
    Wait,
)
from qubitune.model.chip import directed


@dataclass(frozen=True, eq=False)
class CZ:
    """Any of its settings but the ramp may be swept."""

    pulsed: str
    partner: str
    amplitude: Swept
    second_amplitude: Swept
    """With its sign. If it is 0 the pulse has only one lobe, as a lab's own may."""
    length_ns: Swept
    """Of each lobe, with its two ramps."""
    ramp_ns: float
    padding_ns: float
    """After the pulse, for the line to settle."""
    pulsed_phase_rad: Swept = 0.0
    partner_phase_rad: Swept = 0.0

    @classmethod
    def stored(cls, values: Mapping[str, float], qubits: Sequence[str]) -> Self:
        """From a coupling's values, and its qubits in the order of its id."""
        return cls(
            *directed(qubits, values),
            values["cz_amplitude"],
            values["cz_second_amplitude"],
            values["cz_length"],
            values["cz_ramp"],
            values["cz_padding"],
            values["cz_pulsed_phase"],
            values["cz_partner_phase"],
        )

    @property
    def amplitudes(self) -> tuple[Swept, ...]:
        """Of the lobes that are played."""
        both = self.amplitude, self.second_amplitude
        return both if np.any(self.second_amplitude) else both[:1]

    @property
    def gate_ns(self) -> Swept:
        return len(self.amplitudes) * self.length_ns + self.padding_ns

    def flux_steps(self, scale: Swept = 1.0) -> tuple[Step, ...]:
        line, shape = Channel(Port.FLUX, self.pulsed), Shape.flat_top(self.ramp_ns)
        lobes = (
            Play(0.0, scale * each, self.length_ns, shape, channel=line) for each in self.amplitudes
        )
        return *lobes, Wait(self.padding_ns, line)

    def steps(self) -> tuple[Step, ...]:
        return (
            *(Align(), *self.flux_steps(), Align()),
            ShiftPhase(self.pulsed_phase_rad, Channel(Port.DRIVE, self.pulsed)),
            ShiftPhase(self.partner_phase_rad, Channel(Port.DRIVE, self.partner)),
        )
