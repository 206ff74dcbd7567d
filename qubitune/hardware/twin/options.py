"""Checks the twin's options and the design values that it is built from."""

import re
from typing import NamedTuple

from qubitune.hardware.twin.coupling_faults import Placed
from qubitune.hardware.twin.faults import (
    MOVING_KINDS,
    TRAITS,
    CouplingKind,
    Fault,
    Kind,
    affected,
    readout_lines,
    seeded_strength,
)
from qubitune.model.chip import Chip, is_coupling, target_phrase
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.parameters import PARAMETERS

MOVES = "moves"
_OPTIONS = ("seed", "faults", "placed_faults", "ordered_shots", "zero_biases", MOVES)
_FAULT = re.compile(
    r"(?P<coupling>coupling:)?+(?P<targets>[^:=]+):(?P<kind>[^:=]+)(?:=(?P<strength>.*))?"
)
_FORMS = (
    "write QUBITS:KIND or coupling:COUPLINGS:KIND, such as 7:detuned=15MHz or "
    "coupling:0-1:collision_12"
)
_DESIGN_EXAMPLES = {
    "qubit_frequency": 8.06,
    "readout_frequency": 10.13,
    "readout_amplitude": 0.1,
    "control_amplitude": 0.05,
    "anharmonicity": -0.375,
}


class _Unit(NamedTuple):
    scales: dict[str, float]
    limits: tuple[float, float]
    wanted: str


_UNITS = {
    "GHz": _Unit({"khz": 1e-6, "mhz": 1e-3, "ghz": 1}, (1e-6, 2), "1kHz to 2GHz, such as 15MHz"),
    "J": _Unit({"khz": 1e-6, "mhz": 1e-3}, (1e-6, 0.007), "1kHz to 7MHz, such as 1MHz"),
    "ns": _Unit({"ns": 1, "us": 1e3, "ms": 1e6}, (100, 1e7), "100ns to 10ms, such as 5us"),
    "x": _Unit({"": 1, "x": 1}, (1e-3, 1e3), "a factor from 0.001 to 1000, such as 2.5"),
    "jobs": _Unit({"": 1}, (1, 1e6), "a number of jobs from 1 to 1000000"),
    "share": _Unit({"%": 0.01}, (0.001, 1), "a share from 0.1% to 100%, such as 20%"),
    "%": _Unit({"%": 0.01}, (0.55, 0.9), "a fidelity from 55% to 90%, such as 75%"),
}


class Options(NamedTuple):
    seed: int
    fault_share: float
    placed: dict[str, Fault]
    on_couplings: dict[str, Placed]
    ordered_shots: bool
    zero_biases: bool
    moves: tuple[Fault, ...]


def read_options(chip: Chip) -> Options:
    given = chip.backend.options
    problems = [
        Problem(f"backend.options.{key}", f"the twin has no such option; {suggest(key, _OPTIONS)}")
        for key in given
        if key not in _OPTIONS
    ]
    seed, share, texts = (
        given.get("seed", 0),
        given.get("faults", 0),
        given.get("placed_faults", []),
    )
    if type(seed) is not int or seed < 0:
        message = f"must be a whole number, 0 or more, not {seed!r}"
        problems.append(Problem("backend.options.seed", message))
        seed = 0
    if type(share) not in (int, float) or not 0 <= share <= 1:
        message = f"must be a share from 0 to 1, such as 0.25, not {share!r}"
        problems.append(Problem("backend.options.faults", message))
    ordered, zeroed = given.get("ordered_shots", True), given.get("zero_biases", False)
    for name, switch in ("ordered_shots", ordered), ("zero_biases", zeroed):
        if type(switch) is not bool:
            message = f"must be true or false, not {switch!r}"
            problems.append(Problem(f"backend.options.{name}", message))
    if not isinstance(texts, list | tuple):
        message = 'must be a list, such as ["7:detuned=15MHz", "Q03:dead"]'
        problems.append(Problem("backend.options.placed_faults", message))
        texts = []

    placed: dict[str, Fault] = {}
    on_couplings: dict[str, Placed] = {}
    for index, text in enumerate(map(str, texts)):
        place = f"backend.options.placed_faults[{index}]"
        if not (match := _FAULT.fullmatch("".join(text.split()))):
            messages = [f"'{text}' is not a fault; {_FORMS}"]
        elif match["coupling"]:
            messages = _place_on_couplings(chip, seed, match, place, on_couplings)
        else:
            messages = _place_on_qubits(chip, seed, match, placed)
        problems += [Problem(place, message) for message in messages]
    if (moves := _read_moves(chip, seed, given.get(MOVES, []))) is None:
        message = "is kept by the state directory; use placed_faults to move a qubit"
        problems.append(Problem(f"backend.options.{MOVES}", message))
    if problems := problems + _design_problems(chip):
        raise BadInputError(problems)
    return Options(seed, share, placed, on_couplings, ordered, zeroed, tuple(moves or ()))


def move_text(qubit: str, fault: Fault) -> str:
    return f"{qubit}:{fault.kind}={fault.strength:.9g}GHz"


def _read_moves(chip: Chip, seed: int, texts: object) -> list[Fault] | None:
    """None unless each is as `move_text` writes it."""
    if not isinstance(texts, list | tuple):
        return None
    moves: list[Fault] = []
    for text in texts:
        match, placed = _FAULT.fullmatch(str(text)), dict[str, Fault]()
        if not match or match["kind"] not in MOVING_KINDS:
            return None
        if _place_on_qubits(chip, seed, match, placed):
            return None
        moves += placed.values()
    return moves


def _design_problems(chip: Chip) -> list[Problem]:
    problems = []
    for name, example in _DESIGN_EXAMPLES.items():
        low, high = PARAMETERS[name].minimum, PARAMETERS[name].maximum
        values = {target: chip.design_of(target).get(name) for target in chip.qubits}
        bad = [target for target, v in values.items() if v is None or not low <= v <= high]
        if bad:
            message = (
                f"the twin needs a design value from {low:g} to {high:g}, such as {example:g}, for "
                f"qubit {', '.join(bad[:8])}{', ...' if len(bad) > 8 else ''}; "
                "give it under the chip's design or the qubit's"
            )
            problems.append(Problem(f"design.{name}", message))
    return problems


def _read(
    chip: Chip, match: re.Match[str], kinds: type[Kind | CouplingKind]
) -> tuple[list[str], float | None, list[str]]:
    """A fault's targets, its strength if it has one, and all that is wrong with it."""
    messages, targets, strength, name = [], [], None, match["kind"]
    try:
        targets = (_qubits if kinds is Kind else _couplings)(chip, match["targets"])
    except ValueError as error:
        messages.append(str(error))
    if name not in TRAITS:
        messages.append(f"'{name}' is not a kind of fault; {suggest(name, map(str, kinds))}")
    elif name not in list(kinds):
        messages.append(
            f"{name} is a fault of a {'coupling' if kinds is Kind else 'qubit'}; {_FORMS}"
        )
    elif unsuited := [t for t in targets if not TRAITS[kinds(name)].suits(chip.is_tunable(t))]:
        has = "has a" if chip.is_tunable(unsuited[0]) else "has no"
        messages.append(
            f"{name} is a fault of {TRAITS[kinds(name)].only} qubits, and "
            f"{target_phrase(unsuited[0])} {has} flux_range"
        )
    elif match["strength"] is not None:
        try:
            strength = _strength(kinds(name), match["strength"])
        except ValueError as error:
            messages.append(str(error))
    return targets, strength, messages


def _place_on_couplings(
    chip: Chip, seed: int, match: re.Match[str], place: str, placed: dict[str, Placed]
) -> list[str]:
    """Adds the faults that `match` names to `placed`, or says what is wrong with it."""
    couplings, strength, messages = _read(chip, match, CouplingKind)
    if messages:
        return messages
    if taken := [coupling for coupling in couplings if coupling in placed]:
        return [f"coupling {taken[0]} already has {placed[taken[0]].kind}; give it one fault"]
    kind = CouplingKind(match["kind"])
    for coupling in couplings:
        placed[coupling] = Placed(kind, strength or seeded_strength(kind, seed, coupling), place)
    return []


def _place_on_qubits(
    chip: Chip, seed: int, match: re.Match[str], placed: dict[str, Fault]
) -> list[str]:
    targets, strength, messages = _read(chip, match, Kind)
    if messages:
        return messages
    kind = Kind(match["kind"])
    lines, mine = readout_lines(chip), dict[str, Fault]()
    for target in targets:
        if not (reached := affected(kind, target, lines[chip.qubits[target].mux])):
            return [f"{kind} needs two qubits on a MUX, and qubit {target} is alone on its own"]
        if taken := [other for other in reached if other in placed]:
            return [f"qubit {taken[0]} already has {placed[taken[0]].kind}; give it one fault"]
        if mine.keys().isdisjoint(reached):
            fault = Fault(kind, strength or seeded_strength(kind, seed, target), reached)
            mine |= dict.fromkeys(reached, fault)
    placed |= mine
    return []


def _qubits(chip: Chip, selection: str) -> list[str]:
    if selection == "all":
        return list(chip.qubits)
    return [target for term in selection.split(",") for target in chip.span(term)]


def _couplings(chip: Chip, selection: str) -> list[str]:
    if selection == "all":
        return chip.coupling_ids
    targets = [chip.target(term) for term in selection.split(",")]
    if qubits := [target for target in targets if not is_coupling(target)]:
        raise ValueError(f"{qubits[0]} is a qubit; name a coupling by its two qubits, such as 0-1")
    return targets


def _strength(kind: Kind | CouplingKind, text: str) -> float:
    traits = TRAITS[kind]
    if traits.unit is None:
        raise ValueError(f"{kind} has no strength; remove '={text}'")
    unit = _UNITS[traits.unit]
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([a-z%]*)", text.lower())
    if match and match[2] in unit.scales:
        value = float(match[1]) * unit.scales[match[2]]
        if unit.limits[0] <= (abs(value) if traits.signed else value) <= unit.limits[1]:
            return value
    raise ValueError(f"the strength of {kind} is {unit.wanted}, not '{text}'")
