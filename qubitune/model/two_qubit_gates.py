"""The kinds of two-qubit gate, and which stored values make up each."""

from collections.abc import Container
from typing import NamedTuple

from qubitune.model import parameters as p


class GateKind(NamedTuple):
    title: str
    setting: tuple[p.Parameter, ...]
    amplitude: str
    """It stands for the whole setting, which is committed and doubted together."""
    reversed: str
    fidelity: str

    @property
    def with_fidelity(self) -> tuple[str, ...]:
        """What a lab's files take or leave together."""
        return *(each.name for each in self.setting), self.fidelity


ZX90_KIND = GateKind(
    "ZX90", p.ZX90_SETTING, p.CR_AMPLITUDE.name, p.CR_REVERSED.name, p.ZX90_GATE_FIDELITY.name
)
CZ_KIND = GateKind(
    "CZ", p.CZ_SETTING, p.CZ_AMPLITUDE.name, p.CZ_REVERSED.name, p.CZ_GATE_FIDELITY.name
)
GATE_KINDS = ZX90_KIND, CZ_KIND


def gate_kind(names: Container[str]) -> GateKind:
    """Of a coupling that has these values."""
    return CZ_KIND if CZ_KIND.reversed in names else ZX90_KIND
