"""Selecting targets: `0-7,Q12,mux:4,box:R20A,left,coupling:1-4,failed,t1<20 and not 3`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property

from qubitune.graph.scheduling.topology import by_colour
from qubitune.graph.selection_syntax import Chosen, Members, evaluate, has_joining_words, union
from qubitune.graph.value_filters import Filter, comparison, staleness
from qubitune.model.chip import (
    Chip,
    Selection,
    canonical_target,
    is_coupling,
    qubits_of,
    selection_text,
    target_kind,
    target_order,
    target_term,
)
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.task_spec import TaskSpec
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import by_box, by_mux

_GROUP_KINDS = {"mux": by_mux, "box": by_box, "colour": by_colour, "color": by_colour}
_NUMBERS = re.compile(r"[Qq]?[0-9]{1,9}(\s*-\s*[Qq]?[0-9]{1,9})?")
# A step is a look at one qubit. The other costs are in proportion, and all steps take under 1 s.
_MAX_STEPS, _TERM_STEPS, _AGE_STEPS, _ADVICE_STEPS = 2_000_000, 20, 20, 15_000
_MAX_GROUP_DEPTH = 32

Stored = Mapping[str, Calibration]


class Selector:
    def __init__(
        self,
        chip: Chip,
        stored: Stored | Callable[[], Stored] = dict,
        now: datetime | None = None,
    ) -> None:
        """`stored` may be a function, since most selections need no values and reading is slow."""
        self._chip, self._read, self._now = chip, stored, now
        self._wired = cache(lambda kind: _GROUP_KINDS[kind](chip))
        self._known: dict[str, Chosen] = {}
        self._steps_left = _MAX_STEPS

    def select(self, selection: Selection, place: str = "targets") -> list[str]:
        """The chosen qubits, once each, in order."""
        return sorted(self._chosen(selection, place).qubits, key=target_order)

    def named(self, selection: Selection, place: str = "targets") -> list[str]:
        """The chosen qubits, then the couplings chosen by name or by their own values."""
        chosen = self._chosen(selection, place)
        return sorted(chosen.qubits | chosen.couplings, key=target_order)

    def covered(self, selection: Selection, place: str = "targets") -> list[str]:
        """As `named`, with the couplings between the chosen qubits that no `not` leaves out."""
        chosen = self._chosen(selection, place)
        self._steps_left -= len(self._couplings)
        return [*sorted(chosen.qubits, key=target_order), *filter(chosen.covers, self._couplings)]

    def hardware(self, selection: Selection, place: str = "targets") -> list[str]:
        """The chosen qubits, and those of the named couplings."""
        named = self.named(selection, place)
        return sorted({qubit for each in named for qubit in qubits_of(each)}, key=target_order)

    def for_task(
        self, selection: Selection, task: TaskSpec | None, place: str = "targets"
    ) -> list[str]:
        """Those of the task's own kind. For a task of couplings, a lone `1-4` is that coupling."""
        if task is None:  # Measuring says that there is no such task.
            return self.named(selection, place)
        if task.target == "coupling":
            with suppress(ValueError):
                selection = target_term(self._chip.target(selection_text(selection)))
        chosen = [
            each for each in self.covered(selection, place) if target_kind(each) == task.target
        ]
        if not chosen and self.named(selection, place):
            example = "coupling:0-1" if task.target == "coupling" else "0-7"
            said = f"{task.name} measures {task.target}s, and this selects none; write {example}"
            raise BadInputError([Problem(place, said)])
        return chosen

    def _chosen(self, selection: Selection, place: str) -> Chosen:
        problems: list[Problem] = []

        def members(term: str) -> Chosen:
            try:
                return self._members(term, ())
            except ValueError as error:
                if self._steps_left < 0:
                    raise
                problems.append(Problem(place, str(error)))
                self._steps_left -= _ADVICE_STEPS
                return Chosen()

        try:
            chosen = self._joined(selection, members)
        except ValueError as error:
            problems.append(Problem(place, str(error)))
        if problems:
            raise BadInputError(problems)
        return chosen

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
            if self._is_reserved(name):
                yield Problem(f"groups.{name}", "this name already means something; rename it")
            try:
                self.select(selection, f"groups.{name}")
            except BadInputError as error:
                yield from error.problems

    def _joined(self, selection: Selection, members: Members) -> Chosen:
        text = selection_text(selection)
        terms = list(filter(None, dict.fromkeys(map(str.strip, text.split(",")))))
        # A lab may have called a group "left and top", or a box "rack (2)".
        if any(has_joining_words(term) and not self._is_name(term) for term in terms):
            return evaluate(text, members)
        return union(*map(members, terms or [""]))

    def _is_name(self, term: str) -> bool:
        kind, _, label = (part.strip() for part in term.partition(":"))
        is_wired = kind.lower() in _GROUP_KINDS and label in self._wired(kind.lower())
        return is_wired or term in self._chip.groups or term in self._chip.qubits

    def _members(self, term: str, within: tuple[str, ...]) -> Chosen:
        if self._steps_left < 0:
            raise ValueError("there are too many terms; use ranges, or the chip's groups")
        if term not in self._known:
            is_group = term in self._chip.groups and not self._is_reserved(term)
            self._known[term] = self._group(term, within) if is_group else self._term(term)
        self._steps_left -= _TERM_STEPS + len(self._known[term])
        return self._known[term]

    def _group(self, name: str, within: tuple[str, ...]) -> Chosen:
        if name in within:
            raise ValueError(f"the group {name} contains itself")
        if len(within) >= _MAX_GROUP_DEPTH:
            raise ValueError(f"groups are nested over {_MAX_GROUP_DEPTH} deep")
        inside = (*within, name)
        return self._joined(self._chip.groups[name], lambda each: self._members(each, inside))

    def _term(self, term: str) -> Chosen:
        found = frozenset(self._find(term))
        couplings = frozenset(filter(is_coupling, found))
        if not couplings or term.lower().startswith("coupling"):
            return Chosen(found - couplings, couplings)
        unmeasured = couplings - self._measured
        return Chosen(found - couplings, couplings - unmeasured, unmeasured=unmeasured)

    def _find(self, term: str) -> Iterable[str]:
        chip = self._chip
        kind, _, label = (part.strip() for part in term.partition(":"))
        if kind.lower() == "coupling":
            return self._couplings_at(label)
        self._steps_left -= len(chip.qubits) * ("-" in term)
        if term == "all":
            return list(chip.qubits)
        if term == "failed":
            return [target for target, stored in self._stored.items() if stored.failure]
        if self._is_span(term):
            return chip.span(term)
        if term == "couplings":
            return self._couplings
        if term == "suspect":
            return self._matching(lambda stored: stored.health == "suspect")
        if kind.lower() == "stale":
            return self._matching(staleness(label, self._now))
        if kind.lower() in _GROUP_KINDS:
            groups = self._wired(kind.lower())
            if label not in groups:
                raise ValueError(f"{chip.id} has no {kind} '{label}'; {suggest(label, groups)}")
            return groups[label]
        if "<" in term or ">" in term:
            return self._matching(comparison(term, self._stored_names if self._stored else None))
        if "-" in term and any(end.strip() in chip.qubits for end in term.split("-", 1)):
            return chip.span(term)
        named = [target for target in chip.qubits if not target.isdigit()]
        forms = ["all", "failed", "7", "0-7", "mux:0", "box:NAME", "colour:0", "stale:12h", "t1<20"]
        fix = suggest(term, [*chip.groups, *named, *forms, "couplings", "coupling:0-1"])
        raise ValueError(f"'{term}' selects nothing; {fix}")

    def _couplings_at(self, label: str) -> list[str]:
        """`1-4` is that coupling, and `4` all of that qubit's."""
        if not label:
            raise ValueError("write coupling:1-4 for one coupling, or couplings for all")
        if (target := canonical_target(label)) in self._couplings:
            return [target]
        self._steps_left -= len(self._couplings)
        self._chip.target(label)
        return [each for each in self._couplings if target in qubits_of(each)]

    def _is_reserved(self, term: str) -> bool:
        return term in ("all", "failed") or self._is_span(term)

    def _is_span(self, term: str) -> bool:
        ends = (end.strip() for end in term.split("-", 1))
        return bool(_NUMBERS.fullmatch(term)) or all(end in self._chip.qubits for end in ends)

    def _matching(self, matches: Filter) -> list[str]:
        self._steps_left -= _AGE_STEPS * len(self._chip.qubits)
        stored, matches_nothing = self._stored, matches(Calibration())
        targets = [*self._chip.qubits, *self._couplings]
        return [t for t in targets if (matches(stored[t]) if t in stored else matches_nothing)]

    @cached_property
    def _couplings(self) -> dict[str, None]:
        """In order."""
        return dict.fromkeys(self._chip.coupling_ids)

    @cached_property
    def _stored(self) -> Stored:
        return self._read() if callable(self._read) else self._read

    @cached_property
    def _measured(self) -> set[str]:
        return {target for target, each in self._stored.items() if each.values or each.failure}

    @cached_property
    def _stored_names(self) -> set[str]:
        return {name for stored in self._stored.values() for name in stored.values}
