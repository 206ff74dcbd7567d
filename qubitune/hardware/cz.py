"""The CZ gate that a coupling's stored values describe.

It is diag(1, 1, 1, -1). A flux pulse lowers the *pulsed* qubit until the state 11 meets the one
with that qubit in level 2, and holds it there for one full swing. Virtual Z turns then undo the
phase that each qubit gained by itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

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
    length_ns: Swept
    """With its ramps."""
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
            values["cz_length"],
            values["cz_ramp"],
            values["cz_padding"],
            values["cz_pulsed_phase"],
            values["cz_partner_phase"],
        )

    @property
    def gate_ns(self) -> Swept:
        return self.length_ns + self.padding_ns

    def steps(self) -> tuple[Step, ...]:
        line, shape = Channel(Port.FLUX, self.pulsed), Shape.flat_top(self.ramp_ns)
        return (
            Align(),
            Play(0.0, self.amplitude, self.length_ns, shape, channel=line),
            Wait(self.padding_ns, line),
            Align(),
            ShiftPhase(self.pulsed_phase_rad, Channel(Port.DRIVE, self.pulsed)),
            ShiftPhase(self.partner_phase_rad, Channel(Port.DRIVE, self.partner)),
        )
