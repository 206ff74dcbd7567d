"""Decides which waiting hardware jobs start. There are no rounds and no barriers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import networkx as nx

from qubitune.graph.topology import add_coupling

MAX_OVERTAKES = 64
"""Then nothing younger that conflicts with a job may start before it."""
_LIMIT_STEP = 1.15


@dataclass
class _Waiting:
    job_id: str
    target: str
    arrival: int
    seconds: float
    overtaken: int = 0


class Schedule:
    def __init__(self, conflicts: nx.Graph, max_overtakes: int = MAX_OVERTAKES) -> None:
        self._rivals: dict[str, tuple[str, ...]] = {
            target: (target, *conflicts[target]) for target in conflicts
        }
        self._conflicts, self._max_overtakes = conflicts, max_overtakes
        self._occupied: Counter[str] = Counter()
        self._waiting: dict[str, dict[str, _Waiting]] = {target: {} for target in conflicts}
        self._blockers: Counter[str] = Counter()
        self._remaining_s = dict.fromkeys(self._rivals, 0.0)
        self._arrivals = 0
        # Only targets whose surroundings changed are looked at, so cost is not tied to chip size.
        self._to_review: set[str] = set()

    def rivals(self, target: str) -> tuple[str, ...]:
        """The targets that cannot run beside `target`, itself included.

        A coupling joins when it is first named, so a chip pays only for those that it measures.
        """
        if target not in self._rivals:
            add_coupling(self._conflicts, target)
            others = tuple(self._conflicts[target])
            self._rivals |= {other: (*self._rivals[other], target) for other in others}
            self._rivals[target] = target, *others
            self._waiting[target], self._remaining_s[target] = {}, 0.0
            self._blockers[target] = sum(self._occupied[other] for other in others)
        return self._rivals[target]

    def conflict(self, one: str, other: str) -> bool:
        self.rivals(one)
        return one in self.rivals(other)

    def add(self, job_id: str, target: str, remaining_s: float, seconds: float = 1.0) -> None:
        """`remaining_s` estimates all the hardware time that the target still needs."""
        self.rivals(target)
        self._arrivals += 1
        self._waiting[target][job_id] = _Waiting(job_id, target, self._arrivals, seconds)
        self._remaining_s[target] = remaining_s
        self._to_review.add(target)

    def withdraw(self, job_id: str, target: str) -> None:
        del self._waiting[target][job_id]
        self._to_review.update(self._rivals[target])

    def retire(self, target: str) -> None:
        """The target needs no more hardware for now."""
        self._remaining_s[target] = 0.0

    def occupy(self, target: str) -> None:
        self._blockers.update(self.rivals(target))
        self._occupied[target] += 1

    def vacate(self, target: str) -> None:
        self._blockers.subtract(self._rivals[target])
        self._occupied[target] -= 1
        self._to_review.update(self._rivals[target])

    def start_jobs(self) -> list[str]:
        """The ids of the jobs to start now. Each occupies its target until `vacate`."""
        ready = self._ready(self._to_review)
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
            started.append(self._start(job))
        return started

    def start_batch(self) -> list[str]:
        """For a driver that plays one batch at a time, which lasts as long as its longest job.

        Of the batches with each limit on length, it takes the one that does most work a second.
        """
        ready = self._ready(self._waiting)
        worth = {job.job_id: job.seconds * self._load_s(job.target) for job in ready}
        overdue = [job for job in ready if job.overtaken >= self._max_overtakes]
        overdue.sort(key=lambda job: job.arrival)
        ready.sort(key=lambda job: (-worth[job.job_id], job.arrival))
        limits_s: list[float] = []
        for seconds in sorted((job.seconds for job in ready), reverse=True):
            if not limits_s or seconds < limits_s[-1] / _LIMIT_STEP:
                limits_s.append(seconds)
        batch = max(
            (
                self._compatible([*overdue, *(job for job in ready if job.seconds <= limit_s)])
                for limit_s in limits_s
            ),
            key=lambda jobs: sum(worth[j.job_id] for j in jobs) / max(j.seconds for j in jobs),
            default=[],
        )
        for job in ready:
            job.overtaken += 1
        return [self._start(job) for job in batch]

    def _ready(self, targets: Iterable[str]) -> list[_Waiting]:
        return [
            next(iter(self._waiting[target].values()))
            for target in targets
            if self._waiting[target] and not self._blockers[target]
        ]

    def _compatible(self, jobs: list[_Waiting]) -> list[_Waiting]:
        chosen, taken = [], set[str]()
        for job in jobs:
            if job.target not in taken:
                chosen.append(job)
                taken.update(self._rivals[job.target])
        return chosen

    def _start(self, job: _Waiting) -> str:
        del self._waiting[job.target][job.job_id]
        self.occupy(job.target)
        return job.job_id

    def _load_s(self, target: str) -> float:
        return sum(self._remaining_s[rival] for rival in self._rivals[target])

    def _rank(self, job: _Waiting) -> tuple[float, float, int]:
        """Where most work is waiting, idle hardware costs most, so those jobs go first."""
        return -self._load_s(job.target), -self._remaining_s[job.target], job.arrival

    def _older_rivals(self, job: _Waiting) -> Iterator[_Waiting]:
        for rival in self._rivals[job.target]:
            for other in self._waiting[rival].values():
                if other.arrival < job.arrival:
                    yield other
