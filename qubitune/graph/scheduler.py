"""Decides which waiting hardware jobs start. There are no rounds and no barriers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx

MAX_OVERTAKES = 64
"""Then nothing younger that conflicts with a job may start before it."""


@dataclass
class _Waiting:
    job_id: str
    target: str
    arrival: int
    overtaken: int = 0


class Schedule:
    def __init__(self, conflicts: nx.Graph, max_overtakes: int = MAX_OVERTAKES) -> None:
        self._rivals: dict[str, tuple[str, ...]] = {
            target: (target, *conflicts[target]) for target in conflicts
        }
        self._max_overtakes = max_overtakes
        self._waiting: dict[str, dict[str, _Waiting]] = {target: {} for target in conflicts}
        self._blockers: Counter[str] = Counter()
        self._remaining_s = dict.fromkeys(self._rivals, 0.0)
        self._arrivals = 0
        # Only targets whose surroundings changed are looked at, so cost is not tied to chip size.
        self._to_review: set[str] = set()

    def rivals(self, target: str) -> tuple[str, ...]:
        """The targets that cannot run beside `target`, itself included."""
        return self._rivals[target]

    def add(self, job_id: str, target: str, remaining_s: float) -> None:
        """`remaining_s` estimates all the hardware time that the target still needs."""
        self._arrivals += 1
        self._waiting[target][job_id] = _Waiting(job_id, target, self._arrivals)
        self._remaining_s[target] = remaining_s
        self._to_review.add(target)

    def withdraw(self, job_id: str, target: str) -> None:
        del self._waiting[target][job_id]
        self._to_review.update(self._rivals[target])

    def retire(self, target: str) -> None:
        """The target needs no more hardware for now."""
        self._remaining_s[target] = 0.0

    def occupy(self, target: str) -> None:
        self._blockers.update(self._rivals[target])

    def vacate(self, target: str) -> None:
        self._blockers.subtract(self._rivals[target])
        self._to_review.update(self._rivals[target])

    def start_jobs(self) -> list[str]:
        """The ids of the jobs to start now. Each occupies its target until `vacate`."""
        ready = [
            next(iter(self._waiting[target].values()))
            for target in self._to_review
            if self._waiting[target] and not self._blockers[target]
        ]
        self._to_review.clear()
        started = []
        for job in sorted(ready, key=self._rank):
            if self._blockers[job.target]:
                continue
            older = list(self._older_rivals(job))
            if any(other.overtaken >= self._max_overtakes for other in older):
                continue
            for other in older:
                other.overtaken += 1
            del self._waiting[job.target][job.job_id]
            self.occupy(job.target)
            started.append(job.job_id)
        return started

    def _rank(self, job: _Waiting) -> tuple[float, float, int]:
        """Where most work is waiting, idle hardware costs most, so those jobs go first."""
        load_s = sum(self._remaining_s[rival] for rival in self._rivals[job.target])
        return -load_s, -self._remaining_s[job.target], job.arrival

    def _older_rivals(self, job: _Waiting) -> Iterator[_Waiting]:
        for rival in self._rivals[job.target]:
            for other in self._waiting[rival].values():
                if other.arrival < job.arrival:
                    yield other
