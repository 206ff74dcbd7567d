"""What a lab knows about a chip before measuring it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from qubitune.model.errors import suggest
from qubitune.model.record import Number, Record
from qubitune.model.two_qubit_gates import gate_kind

ItemT = TypeVar("ItemT")
TargetKind = Literal["qubit", "coupling"]

_NUMBERED = re.compile(r"[Qq]?([0-9]{1,9})")
_NAMED = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")
_SELECTOR_WORDS = {"all", "failed", "stale", "mux", "box", "colour", "color", "coupling"}


def canonical_qubit(spelling: object) -> str:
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


def canonical_target(spelling: object) -> str:
    """A qubit, or a coupling: `Q04-Q01` and `1-4` are both "1-4"."""
    if len(ends := str(spelling).split("-")) != 2 or not all(ends):
        return canonical_qubit(spelling)
    return coupling_id(*map(canonical_qubit, ends))


def coupling_id(one: str, other: str) -> str:
    """The same in either order. Which qubit is the control is a stored value."""
    if one == other:
        raise ValueError(f"{one}-{other} names one qubit twice; a coupling joins two")
    return "-".join(sorted((one, other), key=target_order))


def is_coupling(target: str) -> bool:
    return "-" in target


def target_kind(target: str) -> TargetKind:
    return "coupling" if is_coupling(target) else "qubit"


def qubits_of(target: str) -> list[str]:
    """A coupling's two qubits, or the qubit itself."""
    return target.split("-")


def target_label(target: str) -> str:
    """For people: `Q7`, the qubit's name, or `Q1-Q4`."""
    return "-".join(f"Q{qubit}" if qubit.isdigit() else qubit for qubit in qubits_of(target))


def target_phrase(target: str) -> str:
    """For a sentence: "qubit 7" or "coupling 1-4"."""
    return f"{target_kind(target)} {target}"


def target_term(target: str) -> str:
    """For a selection, in which `1-4` is a range."""
    return f"coupling:{target}" if is_coupling(target) else target


NOTHING_TO_RUN_ON = "no qubit or coupling that this runs on, or only excluded ones"
"""What a selection gave, since a plan of couplings finds none in one qubit, and the reverse."""


def directed(qubits: Sequence[str], numbers: Mapping[str, float]) -> tuple[str, str]:
    """The control and the target, of a coupling's qubits in the order of its id. A CZ's control
    is the qubit that gets the flux pulse."""
    first, second = qubits
    return (second, first) if round(numbers[gate_kind(numbers).reversed]) else (first, second)


def control_first(coupling: str, numbers: Mapping[str, float]) -> list[str] | None:
    """The control and the target, if these values of a coupling hold its direction."""
    if gate_kind(numbers).reversed not in numbers:
        return None
    return list(directed(qubits_of(coupling), numbers))


def targets_phrase(targets: Sequence[str]) -> str:
    """The same for several: "qubit 0, 7 and coupling 1-4"."""
    by_kind = groupby(sorted(targets, key=is_coupling), target_kind)
    return " and ".join(f"{kind} {', '.join(members)}" for kind, members in by_kind)


def key_of(qubit: str, name: str) -> str:
    """What a coupling calls a value of a qubit, such as `Q4.qubit_frequency`."""
    return f"{target_label(qubit)}.{name}"


def keyed(qubit: str, by_name: Mapping[str, ItemT]) -> dict[str, ItemT]:
    return {key_of(qubit, name): item for name, item in by_name.items()}


def unkeyed(qubit: str, by_key: Mapping[str, ItemT]) -> dict[str, ItemT]:
    """Those of one qubit, by their own names."""
    start = key_of(qubit, "")
    return {key.removeprefix(start): item for key, item in by_key.items() if key.startswith(start)}


def without_keyed(by_name: Mapping[str, ItemT]) -> dict[str, ItemT]:
    return {name: item for name, item in by_name.items() if "." not in name}


@lru_cache(maxsize=8192)
def target_order(target: str) -> tuple[bool, tuple[str | int, ...], str]:
    """Qubits before couplings, numbers before names, and "A2" before "A10"."""
    parts = enumerate(re.split(r"([0-9]+)", target))
    return is_coupling(target), tuple(int(part) if at % 2 else part for at, part in parts), target


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _each_qubit_once(by_qubit: object) -> object:
    """Else `Q07` would silently replace `7`."""
    spellings: dict[str, object] = {}
    for key in by_qubit if isinstance(by_qubit, dict) else ():
        try:
            target = canonical_target(key)
        except ValueError:
            continue  # The key's own check says why.
        if (first := spellings.setdefault(target, key)) != key:
            raise ValueError(f"{first} and {key} are the same {target_kind(target)}; keep one")
    return by_qubit


EachQubitOnce = BeforeValidator(_each_qubit_once)
QubitId = Annotated[str, BeforeValidator(canonical_qubit)]
Target = Annotated[str, BeforeValidator(canonical_target)]
Label = Annotated[str, BeforeValidator(_as_text), Field(min_length=1, max_length=200)]
Name = Annotated[Label, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
Selection = Label | list[Label]
"""Targets as users write them: `0-7,Q12,mux:4`, or a list of such terms."""


def selection_text(selection: Selection | int) -> str:
    return str(selection) if isinstance(selection, str | int) else ",".join(map(str, selection))


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("must be a lowest and a highest level, such as [-0.8, 0.8]")
    return ends


FluxRange = Annotated[tuple[Number, Number], AfterValidator(_rising)]
"""The lowest and the highest level of a flux line: its bias and its pulse together."""
OptionalFluxRange = Annotated[FluxRange | None, Field(exclude_if=lambda ends: ends is None)]


class Qubit(Record):
    mux: Label
    """Qubits with the same label share a readout line."""
    boxes: list[Label] = Field(min_length=1)
    """Every control box that measuring this qubit uses, for drive or for readout."""
    position: tuple[int, int] | None = None
    """Row and column."""
    design: dict[str, Number] = {}
    flux_range: OptionalFluxRange = None
    """With one, the qubit is *tunable*. Without, its flux line is never swept or pulsed."""


class ConflictRules(Record):
    """Which qubits must not be measured at the same time."""

    mux: StrictBool = True
    box: StrictBool = True
    coupling: StrictBool = True
    mixed_box_classes: StrictBool = False
    """A MUX wired to both A and B boxes never runs beside one wired to a single class."""
    also: list[tuple[QubitId, QubitId]] = []
    """These pairs are never joined either."""
    join: StrictBool | None = Field(default=None, exclude_if=lambda join: join is None)
    """Whether conflicting qubits share a program where their survey allows it. Unless it is
    given, only simulated ones do."""


class BackendChoice(Record):
    name: str
    options: dict[str, Any] = {}


def _named(backend: object) -> object:
    return {"name": backend} if isinstance(backend, str) else backend


class Chip(Record):
    id: Name
    backend: Annotated[BackendChoice, BeforeValidator(_named)]
    qubits: Annotated[dict[QubitId, Qubit], Field(min_length=1, max_length=4096), EachQubitOnce]
    couplings: list[tuple[QubitId, QubitId]] = []
    coupling_direction: Literal["best", "listed"] = "best"
    """`listed` makes the first qubit of each coupling its control."""
    design: dict[str, Number] = {}
    """Design values for every qubit that does not state its own."""
    groups: dict[Name, Selection] = {}
    conflicts: ConflictRules = ConflictRules()
    max_amplitude: Number = Field(default=1.0, gt=0, le=1)
    flux_range: OptionalFluxRange = None
    """For every qubit that does not state its own."""
    driver_timeout_seconds: Number = Field(default=600.0, gt=0)
    """How much longer than its chip time a job may take before the driver counts as hung."""

    @property
    def coupling_ids(self) -> list[str]:
        return sorted({coupling_id(*pair) for pair in self.couplings}, key=target_order)

    @property
    def targets(self) -> list[str]:
        """All that can be calibrated: the qubits, then the couplings."""
        return [*self.qubits, *self.coupling_ids]

    def has(self, target: str) -> bool:
        if not is_coupling(target):
            return target in self.qubits
        one, other = qubits_of(target)
        return (one, other) in self.couplings or (other, one) in self.couplings

    def neighbours(self, qubit: str) -> list[str]:
        beside = {each for pair in self.couplings if qubit in pair for each in pair}
        return sorted(beside - {qubit}, key=target_order)

    def flux_range_of(self, qubit: str, granted: FluxRange | None = None) -> FluxRange | None:
        own = self.qubits[qubit].flux_range or self.flux_range
        return (max(own[0], granted[0]), min(own[1], granted[1])) if own and granted else own

    def bias_fault(self, qubit: str, bias: float, granted: FluxRange | None = None) -> str | None:
        """Why no job could state this as the qubit's flux bias. It reads on from the number."""
        if (own := self.flux_range_of(qubit)) is None:
            return "would never be played, since the chip file gives the qubit no `flux_range`"
        for whose, (low, high) in (("the line's", own), ("the grant's", granted or own)):
            if not low <= bias <= high:
                return f"is outside {whose} `flux_range` of {low:g} to {high:g}"
        return None

    def is_tunable(self, target: str) -> bool:
        """A coupling is, if either of its qubits is."""
        return any(self.flux_range_of(qubit) for qubit in qubits_of(target))

    def may_control(self, control: str, target: str) -> bool:
        return self.coupling_direction == "best" or (control, target) in self.couplings

    def design_of(self, target: str) -> dict[str, float]:
        """A coupling has no design values."""
        return {} if is_coupling(target) else self.design | self.qubits[target].design

    def target(self, spelling: object) -> str:
        """A qubit or a coupling. Raises ValueError unless the chip has it."""
        target = canonical_target(spelling)
        one, *other = map(self.qubit, qubits_of(target))
        if other and not self.has(target):
            beside = ", ".join(self.neighbours(one)) or "none"
            raise ValueError(f"{self.id} has no coupling {target}; {one} is coupled to {beside}")
        return target

    def qubit(self, spelling: object) -> str:
        """Raises ValueError unless the chip has it."""
        if (target := canonical_qubit(spelling)) in self.qubits:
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
