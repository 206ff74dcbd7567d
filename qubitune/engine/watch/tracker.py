"""Keeps the facts of each watched target in step with the ledger, and records what changes."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from qubitune.engine.core.wall_clock import now
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import is_coupling, qubits_of
from qubitune.model.session.action import Action
from qubitune.model.watch.events import WatchEvent, WatchEventKind
from qubitune.model.watch.memory import Reading, WatchMemory
from qubitune.model.watch.order import HOUR_S, WatchProgress
from qubitune.model.watch.report import TargetVerdict
from qubitune.model.watch.spec import Spec
from qubitune.watch.drifting import DRIFTING
from qubitune.watch.facts import Facts
from qubitune.watch.learning import reconciled
from qubitune.watch.steps import STEP_OF
from qubitune.watch.verdict import IN_THE_SPEC, defect_of, shortfalls

# What probes alone have taught is saved this often. A crash that loses it costs one more probe.
_BELIEFS_SAVED_S = HOUR_S


class Tracker:
    def __init__(
        self,
        ledger: Ledger,
        hardware_id: str,
        specs: Mapping[str, Spec],
        watch_id: str | None,
        simulated: bool,
    ) -> None:
        self.store, self._values = WatchStore(ledger, hardware_id), ValueStore(ledger, hardware_id)
        self._specs, self._watch_id, self._simulated = specs, watch_id, simulated
        self.facts: dict[str, Facts] = {}
        self.changed: set[str] = set()
        """Targets whose facts are new. Whoever derives something from them empties it."""
        self._revisions: dict[str, dict[str, int]] = {}
        self._biased: dict[str, list[str]] = {}
        """By target, the qubits whose flux biases its values hold for."""
        self._saved: dict[str, tuple[float, WatchMemory]] = {}
        self._unsaved: set[str] = set()
        self._readings: dict[str, list[Reading]] = {}
        self._events: list[WatchEvent] = []
        self._couplings_of: dict[str, list[str]] = {}
        for coupling in filter(is_coupling, specs):
            for qubit in qubits_of(coupling):
                self._couplings_of.setdefault(qubit, []).append(coupling)

    def refresh(self, targets: Iterable[str], now_s: float) -> list[str]:
        """Takes in new stored values, and returns the targets that had any."""
        news = []
        for target in targets:
            sources = {target, *qubits_of(target), *self._biased.get(target, ())}
            revisions = {each: self._values.revision(each) for each in sources}
            if revisions == self._revisions.get(target):
                continue
            self._revisions[target] = revisions
            if target not in self.facts:
                self._saved[target] = now_s, self.store.memory(target)
            memory = self.facts[target].memory if target in self.facts else self._saved[target][1]
            facts = Facts(target, self._specs[target], self._values.current(target), memory)
            self.facts[target], self._biased[target] = facts, facts.stored.biased
            self.remember(target, reconciled(facts, now_s, None if self._simulated else now()))
            news.append(target)
        return news

    def with_dependants(self, targets: Collection[str]) -> list[str]:
        """With the targets whose values may rest on theirs."""
        around = (each for t in targets for each in (t, *self._couplings_of.get(t, ())))
        mates = (t for t, biased in self._biased.items() if any(q in targets for q in biased))
        return list(dict.fromkeys((*around, *mates)))

    def remember(self, target: str, memory: WatchMemory) -> None:
        facts = self.facts[target]
        self.facts[target] = Facts(target, facts.spec, facts.stored, memory)
        self.changed.add(target)
        self._unsaved.add(target)

    def note(self, kind: WatchEventKind, at_s: float, **details: Any) -> None:
        event = WatchEvent(kind=kind, watch_id=self._watch_id, at_s=at_s, at=now(), **details)
        self._events.append(event)

    def note_reading(self, action: Action, at_s: float) -> None:
        assert action.execution
        target, numbers = action.execution.qid, self.facts[action.execution.qid].numbers
        found = [c for c in action.candidates if c.accepted and c.parameter_name in STEP_OF]
        reading = Reading(
            at_s=at_s,
            at=now(),
            task=action.execution.task_name,
            result_id=action.execution.task_id,
            values={c.parameter_name: (_short(c.value, 10), _short(c.error, 2)) for c in found},
            stored={n: _short(numbers[n], 10) for c in found if (n := c.parameter_name) in numbers},
        )
        self._readings.setdefault(target, []).append(reading)

    def judge(self, targets: Iterable[str], now_s: float, at_once: bool = False) -> None:
        """Notes which targets have left their spec or regained it, and each defect once."""
        for target in targets:
            facts, memory = self.facts[target], self.facts[target].memory
            if not facts.is_calibrated:
                continue
            found = shortfalls(facts, now_s, at_once)
            defect, is_failure = defect_of(facts, now_s) if found else (None, False)
            if found and not memory.out_of_spec:
                self.note("left_spec", now_s, target=target, reason="; ".join(found.values()))
            elif memory.out_of_spec and not found:
                self.note("regained_spec", now_s, target=target)
            if (defect and not memory.defect) or (is_failure and not memory.defect_is_failure):
                self.note("defect", now_s, target=target, reason=defect)
            if (found, defect) != (memory.out_of_spec, memory.defect):
                changes = {"out_of_spec": found, "defect": defect, "defect_is_failure": is_failure}
                self.remember(target, memory.model_copy(update=changes))

    def verdict(self, target: str, now_s: float) -> TargetVerdict:
        facts = self.facts[target]
        found = shortfalls(facts, now_s)
        if not facts.is_calibrated:
            return TargetVerdict(in_spec=False, reasons=tuple(found.values()))
        oldest_s = min(facts.confirmed_s(name) for name in facts.watched if name in IN_THE_SPEC)
        return TargetVerdict(
            in_spec=not found,
            reasons=tuple(found.values()),
            defect=facts.memory.defect if found else None,
            offsets={
                name: DRIFTING[name].unscaled(belief.mean) - facts.numbers[name]
                for name, belief in facts.memory.beliefs.items()
                if name in facts.numbers
            },
            age_hours=max(now_s - oldest_s, 0.0) / HOUR_S,
        )

    def save(self, now_s: float, progress: WatchProgress | None, whole: bool = False) -> None:
        due = {}
        for target in self._unsaved:
            (saved_s, saved), memory = self._saved[target], self.facts[target].memory
            has_news = any(getattr(saved, name) != own for name, own in memory if name != "beliefs")
            if has_news or (memory != saved and (whole or now_s - saved_s >= _BELIEFS_SAVED_S)):
                due[target] = memory
        self._unsaved.clear()
        self.store.record(progress, due, self._readings, self._events)
        self._saved |= {target: (now_s, memory) for target, memory in due.items()}
        self._readings, self._events = {}, []

    def save_whole(self, now_s: float, progress: WatchProgress | None) -> None:
        self._unsaved = set(self.facts)
        self.save(now_s, progress, whole=True)


def _short(value: float, digits: int) -> float:
    """A month holds thousands of readings a qubit, and the exact numbers are in their results."""
    return float(f"{value:.{digits}g}") if math.isfinite(value) else 0.0
