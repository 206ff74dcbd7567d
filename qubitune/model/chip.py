"""What a lab knows about a chip before measuring it."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from qubitune.model.record import Number, Record

_QUBIT = re.compile(r"[Qq]?([0-9]{1,9})")


def canonical_target(spelling: object) -> str:
    """`Q07`, `q7` and `7` are all the qubit "7"."""
    if match := _QUBIT.fullmatch(str(spelling).strip()):
        return str(int(match[1]))
    raise ValueError(f"'{spelling}' is not a qubit; write a number or a label such as Q07")


def target_order(target: str) -> tuple[int, str]:
    """Sorts "2" before "10" without taking the id for a number."""
    return len(target), target


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _each_qubit_once(by_qubit: object) -> object:
    """Else `Q07` would silently replace `7`."""
    spellings: dict[str, object] = {}
    for key in by_qubit if isinstance(by_qubit, dict) else ():
        if _QUBIT.fullmatch(str(key).strip()):
            first = spellings.setdefault(canonical_target(key), key)
            if first != key:
                raise ValueError(f"{first} and {key} are the same qubit; keep one")
    return by_qubit


EachQubitOnce = BeforeValidator(_each_qubit_once)
Target = Annotated[str, BeforeValidator(canonical_target)]
Label = Annotated[str, BeforeValidator(_as_text), Field(min_length=1, max_length=200)]
Name = Annotated[Label, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
Selection = Label | list[Label]
"""Targets as users write them: `0-7,Q12,mux:4`, or a list of such terms."""


class Qubit(Record):
    mux: Label
    """Qubits with the same label share a readout line."""
    boxes: list[Label] = Field(min_length=1)
    """Every control box that measuring this qubit uses, for drive or for readout."""
    position: tuple[int, int] | None = None
    """Row and column."""
    design: dict[str, Number] = {}


class ConflictRules(Record):
    """Which qubits must not be measured at the same time."""

    mux: StrictBool = True
    box: StrictBool = True
    coupling: StrictBool = True
    mixed_box_classes: StrictBool = False
    """A MUX wired to both A and B boxes never runs beside one wired to a single class."""
    also: list[tuple[Target, Target]] = []


class BackendChoice(Record):
    name: str
    options: dict[str, Any] = {}


def _named(backend: object) -> object:
    return {"name": backend} if isinstance(backend, str) else backend


class Chip(Record):
    id: Name
    backend: Annotated[BackendChoice, BeforeValidator(_named)]
    qubits: Annotated[dict[Target, Qubit], Field(min_length=1, max_length=4096), EachQubitOnce]
    couplings: list[tuple[Target, Target]] = []
    design: dict[str, Number] = {}
    """Design values for every qubit that does not state its own."""
    groups: dict[Name, Selection] = {}
    conflicts: ConflictRules = ConflictRules()
    max_amplitude: Number = Field(default=1.0, gt=0, le=1)
    driver_timeout_seconds: Number = Field(default=600.0, gt=0)
    """How much longer than its chip time a job may take before the driver counts as hung."""

    def design_of(self, target: str) -> dict[str, float]:
        return self.design | self.qubits[target].design

    def mux_mates(self, target: str) -> list[str]:
        """The qubits on `target`'s readout line, itself included."""
        mux = self.qubits[target].mux
        return [other for other, qubit in self.qubits.items() if qubit.mux == mux]
