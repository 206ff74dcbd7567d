"""A coupling's stored gate, of either kind, as a part of circuits."""

from dataclasses import dataclass
from typing import Self

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Channel, Play, Port, Step
from qubitune.model.two_qubit_gates import CZ_KIND, GateKind, gate_kind
from qubitune.tasks.routines.pairs.pair import Pair


@dataclass(frozen=True, eq=False)
class Gate:
    kind: GateKind
    control: str
    """Of a CZ, the qubit that gets the flux pulse."""
    target: str
    target_channels: tuple[Channel, ...]
    """Those that a virtual Z of the target shifts."""
    steps: tuple[Step, ...]
    duration_ns: float

    @classmethod
    def stored(cls, pair: Pair) -> Self:
        if (kind := gate_kind(pair.context.inputs)) is CZ_KIND:
            cz = CZ.stored(pair.context.inputs, pair.qubits)
            drive = Channel(Port.DRIVE, cz.partner)
            return cls(kind, cz.pulsed, cz.partner, (drive,), cz.steps(), float(cz.gate_ns))
        zx = pair.stored_gate()
        return cls(kind, zx.control, zx.target, zx.target_channels, zx.steps(), float(zx.gate_ns))


def pulses_in(steps: tuple[Step, ...]) -> int:
    return sum(isinstance(step, Play) for step in steps)
