"""The two qubits of a coupling as its tasks see them: their values, pulses and joint readout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.program import Align, Channel, Loop, Play, Port, Step, Sweep, Swept
from qubitune.hardware.zx90 import ZX90, drag_pulse
from qubitune.model import parameters as p
from qubitune.model.task_spec import Input
from qubitune.model.values.dependence import ECHOED_GATE, PULSED_GATE
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context

QUBIT_INPUTS = (
    settings.ANY_FREQUENCY,
    *(Input(parameter=each) for each in (p.DRAG_HPI_AMPLITUDE, p.DRAG_HPI_BETA)),
    *(Input(parameter=each) for each in (p.DRAG_PI_AMPLITUDE, p.DRAG_PI_BETA)),
    *(
        Input(parameter=each, required=False)
        for each in (*p.GATE_FORMS["drag_hpi"], *p.GATE_FORMS["drag_pi"], p.ANHARMONICITY)
    ),
    *settings.READOUT_INPUTS,
    settings.T1_HINT,
    settings.T1_SCATTER_HINT,
    settings.T2_ECHO_HINT,
    settings.T2_STAR_HINT,
)
"""For a result that describes the coupling, whatever pulses it was seen with."""

GATE_QUBIT_INPUTS = tuple({i.parameter.name: i for i in (*QUBIT_INPUTS, *ECHOED_GATE)}.values())
"""The same, for a result that sets or describes a ZX90 gate."""
CZ_QUBIT_INPUTS = tuple({i.parameter.name: i for i in (*QUBIT_INPUTS, *PULSED_GATE)}.values())
"""And for a CZ."""


@dataclass(frozen=True)
class Pair:
    """Whatever has a column for each qubit has them in the order of `qubits`."""

    context: Context

    @property
    def qubits(self) -> tuple[str, ...]:
        return tuple(self.context.qubits)

    @cached_property
    def values(self) -> dict[str, Mapping[str, float]]:
        return {qubit: own.inputs for qubit, own in self.context.qubits.items()}

    def column(self, qubit: str) -> int:
        return self.qubits.index(qubit)

    def stored_gate(self) -> ZX90:
        return ZX90.stored(self.context.inputs, self.values)

    def x90(self, qubit: str, phase_rad: Swept = 0.0, where: ArrayLike = True) -> Play:
        """At points that `where` leaves out it is silent, and takes as long."""
        return self._pulse("drag_hpi", qubit, phase_rad, where)

    def x180(self, qubit: str, phase_rad: Swept = 0.0, where: ArrayLike = True) -> Play:
        return self._pulse("drag_pi", qubit, phase_rad, where)

    def flips(self, states: NDArray[np.int64]) -> tuple[Play, ...]:
        """Prepares a row of two bits at each point."""
        return tuple(
            self.x180(q, where=bits) for q, bits in zip(self.qubits, states.T, strict=True)
        )

    def sweep(self, *steps: Step, loops: tuple[Loop, ...] = ()) -> Sweep:
        """The steps, and then both qubits read at once."""
        first, second = (
            replace(settings.readout(own), channel=Channel(Port.READOUT, qubit))
            for qubit, own in self.context.qubits.items()
        )
        return Sweep((*steps, Align(), first), second, loops)

    def budget(self, shots: int, rest_lifetimes: float = 2.0) -> ShotBudget:
        """It rests for the qubit that lives longer."""
        t1_us = [values["t1"] for values in self.values.values() if "t1" in values]
        slower = replace(self.context, inputs={"t1": max(t1_us)} if len(t1_us) == 2 else {})
        return ShotBudget(slower, shots, rest_lifetimes)

    def _pulse(self, gate: str, qubit: str, phase_rad: Swept, where: ArrayLike) -> Play:
        pulse = drag_pulse(gate, qubit, self.values[qubit])
        return replace(pulse, amplitude=np.multiply(pulse.amplitude, where), phase_rad=phase_rad)
