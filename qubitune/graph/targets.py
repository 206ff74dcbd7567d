"""Selecting qubits: `0-7,Q12,mux:4,box:R20A,colour:1,left,failed,stale:12h`."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache

from qubitune.graph.topology import by_box, by_colour, by_mux
from qubitune.model.chip import Chip, Selection, target_order
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.parameters import DAILY, QUBIT_FREQUENCY
from qubitune.model.stored import Calibration, StoredValue

_GROUP_KINDS = {"mux": by_mux, "box": by_box, "colour": by_colour, "color": by_colour}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_NUMBERS = re.compile(r"[Qq]?[0-9]{1,9}(\s*-\s*[Qq]?[0-9]{1,9})?")
# A step is a look at one qubit. The other costs are in proportion, and all steps take under 1 s.
_MAX_STEPS, _TERM_STEPS, _AGE_STEPS, _ADVICE_STEPS = 2_000_000, 20, 20, 15_000
_MAX_GROUP_DEPTH = 32


class Selector:
    def __init__(
        self,
        chip: Chip,
        stored: Mapping[str, Calibration] | None = None,
        now: datetime | None = None,
    ) -> None:
        self._chip, self._stored, self._now = chip, stored or {}, now
        self._wired = cache(lambda kind: _GROUP_KINDS[kind](chip))
        self._known: dict[str, list[str]] = {}
        self._steps_left = _MAX_STEPS

    def select(self, selection: Selection, place: str = "targets") -> list[str]:
        """The chosen qubits, once each, in order."""
        chosen: set[str] = set()
        problems = []
        for term in _terms(selection) or [""]:
            try:
                chosen.update(self._members(term, ()))
            except ValueError as error:
                problems.append(Problem(place, str(error)))
                self._steps_left -= _ADVICE_STEPS
                if self._steps_left < 0:
                    break
        if problems:
            raise BadInputError(problems)
        return sorted(chosen, key=target_order)

    def groups(self) -> dict[str, list[str]]:
        """The chip's own groups, then those of its wiring."""
        wired = {
            f"{kind}:{label}": members
            for kind in ("mux", "box", "colour")
            for label, members in self._wired(kind).items()
        }
        return {name: self.select(name) for name in self._chip.groups} | wired

    def group_problems(self) -> Iterator[Problem]:
        for name, selection in self._chip.groups.items():
            if name in ("all", "failed") or self._is_span(name):
                yield Problem(f"groups.{name}", "this name already means something; rename it")
            try:
                self.select(selection, f"groups.{name}")
            except BadInputError as error:
                yield from error.problems

    def _members(self, term: str, within: tuple[str, ...]) -> list[str]:
        if self._steps_left < 0:
            raise ValueError("there are too many terms; use ranges, or the chip's groups")
        if term not in self._known:
            self._known[term] = self._find(term, within)
        self._steps_left -= _TERM_STEPS + len(self._known[term])
        return self._known[term]

    def _find(self, term: str, within: tuple[str, ...]) -> list[str]:
        chip = self._chip
        self._steps_left -= len(chip.qubits) * ("-" in term)
        if term == "all":
            return list(chip.qubits)
        if term == "failed":
            return [target for target, stored in self._stored.items() if stored.failure]
        if self._is_span(term):
            return chip.span(term)
        if term in chip.groups:
            if term in within:
                raise ValueError(f"the group {term} contains itself")
            if len(within) >= _MAX_GROUP_DEPTH:
                raise ValueError(f"groups are nested over {_MAX_GROUP_DEPTH} deep")
            inner = (self._members(each, (*within, term)) for each in _terms(chip.groups[term]))
            return list({target: None for members in inner for target in members})
        kind, _, label = (part.strip() for part in term.partition(":"))
        if kind.lower() == "stale":
            self._steps_left -= _AGE_STEPS * len(chip.qubits)
            return self._stale(label)
        if kind.lower() in _GROUP_KINDS:
            groups = self._wired(kind.lower())
            if label not in groups:
                raise ValueError(f"{chip.id} has no {kind} '{label}'; {suggest(label, groups)}")
            return groups[label]
        if "-" in term and any(end.strip() in chip.qubits for end in term.split("-", 1)):
            return chip.span(term)
        named = [target for target in chip.qubits if not target.isdigit()]
        forms = ["all", "failed", "7", "0-7", "mux:0", "box:NAME", "colour:0", "stale:12h"]
        fix = suggest(term, [*chip.groups, *named, *forms])
        raise ValueError(f"'{term}' selects nothing; {fix}")

    def _is_span(self, term: str) -> bool:
        ends = (end.strip() for end in term.split("-", 1))
        return bool(_NUMBERS.fullmatch(term)) or all(end in self._chip.qubits for end in ends)

    def _stale(self, age: str) -> list[str]:
        """Only by what a tune-up renews, or a qubit would be stale again as soon as it passed."""
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", age)):
            raise ValueError(f"'{age}' is not an age; write stale:30m, stale:12h or stale:2d")
        limit_s = float(match[1]) * _SECONDS[match[2]]

        def is_recent(value: StoredValue) -> bool:
            if value.suspect or value.calibrated_at is None or self._now is None:
                return False
            return (self._now - value.calibrated_at).total_seconds() <= limit_s

        def is_fresh(target: str) -> bool:
            values = self._stored.get(target, Calibration()).values
            daily = (values[name] for name in values.keys() & DAILY)
            return QUBIT_FREQUENCY.name in values and all(map(is_recent, daily))

        return [target for target in self._chip.qubits if not is_fresh(target)]


def _terms(selection: Selection) -> list[str]:
    text = str(selection) if isinstance(selection, str | int) else ",".join(map(str, selection))
    return list(filter(None, dict.fromkeys(map(str.strip, text.split(",")))))
