"""What a lab knows about a chip before measuring it."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from qubitune.model.errors import suggest
from qubitune.model.record import Number, Record

_NUMBERED = re.compile(r"[Qq]?([0-9]{1,9})")
_NAMED = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")
_SELECTOR_WORDS = {"all", "failed", "stale", "mux", "box", "colour", "color", "coupling"}


def canonical_target(spelling: object) -> str:
    """`Q07`, `q7` and `7` are all the qubit "7". Any other name stays as the lab writes it."""
    text = str(spelling).strip()
    if match := _NUMBERED.fullmatch(text):
        return str(int(match[1]))
    if text.lower() in _SELECTOR_WORDS:
        raise ValueError(f"'{text}' is not a qubit's name, since it selects several qubits")
    if isinstance(spelling, str) and _NAMED.fullmatch(text):
        return text
    raise ValueError(
        f"'{spelling}' is not a qubit; write a number, a label such as Q07, or a name such as A1: "
        "a letter, then up to 31 letters, digits and underscores"
    )


def target_label(target: str) -> str:
    """For people: `Q7`, or the qubit's name."""
    return f"Q{target}" if target.isdigit() else target


@lru_cache(maxsize=8192)
def target_order(target: str) -> tuple[tuple[str | int, ...], str]:
    """Numbers before names, and "A2" before "A10"."""
    parts = re.split(r"([0-9]+)", target)
    return tuple(int(part) if at % 2 else part for at, part in enumerate(parts)), target


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _each_qubit_once(by_qubit: object) -> object:
    """Else `Q07` would silently replace `7`."""
    spellings: dict[str, object] = {}
    for key in by_qubit if isinstance(by_qubit, dict) else ():
        if _NUMBERED.fullmatch(str(key).strip()):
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


def selection_text(selection: Selection | int) -> str:
    return str(selection) if isinstance(selection, str | int) else ",".join(map(str, selection))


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

    def qubit(self, spelling: object) -> str:
        """Raises ValueError unless the chip has it."""
        if (target := canonical_target(spelling)) in self.qubits:
            return target
        known = sorted(self.qubits, key=target_order)
        fix = f"it has {known[0]} to {known[-1]}" if target.isdigit() else suggest(target, known)
        raise ValueError(f"{self.id} has no qubit {target}; {fix}")

    def span(self, term: str) -> list[str]:
        """The qubit `7` or `A1`, or those of the inclusive range `0-7` or `A1-B2`."""
        ends = [self.qubit(end) for end in term.split("-", 1)]
        if len(ends) == 1:
            return ends
        first, last = map(target_order, ends)
        if first > last:
            raise ValueError(f"the range {term} runs backwards; write {ends[1]}-{ends[0]}")
        return [target for target in self.qubits if first <= target_order(target) <= last]

    def mux_mates(self, target: str) -> list[str]:
        """The qubits on `target`'s readout line, itself included."""
        mux = self.qubits[target].mux
        return [other for other, qubit in self.qubits.items() if qubit.mux == mux]
