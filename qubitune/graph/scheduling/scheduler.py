"""Decides which waiting hardware jobs start.

There are no rounds and no barriers, but jobs that can be joined keep in step with their rivals.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import networkx as nx

from qubitune.graph.scheduling.joining import Group, Offer, Stage, Waiting
from qubitune.graph.scheduling.topology import add_coupling

MAX_OVERTAKES = 64
"""Then nothing younger that conflicts with a job may start before it."""
_LIMIT_STEP = 1.15


class Schedule:
    def __init__(self, conflicts: nx.Graph, max_overtakes: int = MAX_OVERTAKES) -> None:
        self._rivals: dict[str, tuple[str, ...]] = {
            target: (target, *conflicts[target]) for target in conflicts
        }
        self._conflicts, self._max_overtakes = conflicts, max_overtakes
        self._occupied: Counter[str] = Counter()
        self._waiting: dict[str, dict[str, Waiting]] = {target: {} for target in conflicts}
        self._wide: dict[Waiting, frozenset[str]] = {}
        """The waiting jobs that play on other qubits too, with all that they conflict with."""
        self._playing: dict[str, Waiting] = {}
        self._set_aside: set[str] = set()
        self._awaiting: dict[str, set[str]] = {}
        """By target, those whose group waits for it."""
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

    def add(
        self,
        job_id: str,
        target: str,
        remaining_s: float,
        seconds: float = 1.0,
        offer: Offer | None = None,
        beside: tuple[str, ...] = (),
        stage: Stage | None = None,
    ) -> None:
        """`remaining_s` estimates all the hardware time that the target still needs."""
        self.rivals(target)
        self._arrivals += 1
        job = Waiting(job_id, target, self._arrivals, seconds, offer, beside, stage)
        self._waiting[target][job_id] = job
        if beside:
            self._wide[job] = self._around(job)
        self._remaining_s[target] = remaining_s
        self._to_review.add(target)

    def withdraw(self, job_id: str, target: str) -> None:
        self._to_review.update(self._around(self._taken(job_id, target)))

    def retire(self, target: str) -> None:
        """The target needs no more hardware for now."""
        self._remaining_s[target] = 0.0

    def occupy(self, target: str) -> None:
        self._blockers.update(self.rivals(target))
        self._occupied[target] += 1

    def set_aside(self, target: str) -> None:
        """Occupies it for no known time, so that nothing waits to be joined by its rivals."""
        self.occupy(target)
        self._set_aside.add(target)
        self._to_review.update(self._waiting)

    def give_back(self, target: str) -> None:
        self._set_aside.remove(target)
        self.vacate(target)

    def vacate(self, target: str) -> None:
        self._playing.pop(target, None)
        self._blockers.subtract(self._rivals[target])
        self._occupied[target] -= 1
        self._to_review.update(self._rivals[target])

    def start_jobs(self) -> list[list[str]]:
        """The ids of the jobs to start now, with those of one aligned program together.

        Each occupies the qubits that it plays on until `vacate`.
        """
        due = self._to_review.union(job.target for job in self._wide)
        for target in self._to_review & self._awaiting.keys():
            due |= self._awaiting.pop(target)
        self._to_review.clear()
        started, deferred = [], set[str]()
        for job in sorted(self._ready(due), key=self._rank):
            if job.target in deferred or self._startable(job.target) is not job:
                continue
            group = Group(job, self._rivals).gather(self._startable)
            if absent := self._absent_partner(group):
                members = {each.target for each in group.jobs}
                self._awaiting.setdefault(absent, set()).update(members)
                deferred |= members
                continue
            for other in {other for each in group.jobs for other in self._older_rivals(each)}:
                other.overtaken += 1
                self._to_review.add(other.target)
            started.append(self._start(group))
        return started

    def start_batch(self) -> list[list[str]]:
        """For a driver that plays one batch at a time, which lasts as long as its longest job.

        Of the batches with each limit on length, it takes the one that does most work a second.
        """
        ready = self._ready(self._waiting)
        # A batch waits for all of its jobs anyway, so the whole chip keeps in step.
        by_stage = {job.stage: job for job in ready}.values()
        waiting, ready = ready, [job for job in ready if not self._is_ahead(job, by_stage)]
        worth = {job: job.seconds * self._load_s(job.target) for job in ready}
        overdue = [job for job in ready if job.overtaken >= self._max_overtakes]
        overdue.sort(key=lambda job: job.arrival)
        ready.sort(key=lambda job: (-worth[job], job.arrival))
        limits_s: list[float] = []
        for seconds in sorted((job.seconds for job in ready), reverse=True):
            if not limits_s or seconds < limits_s[-1] / _LIMIT_STEP:
                limits_s.append(seconds)

        def work_a_second(groups: list[Group]) -> float:
            done = sum(worth[job] for group in groups for job in group.jobs)
            return done / max(group.seconds for group in groups)

        batch = max(
            (
                self._compatible([*overdue, *(job for job in ready if job.seconds <= limit_s)])
                for limit_s in limits_s
            ),
            key=work_a_second,
            default=[],
        )
        for job in waiting:
            job.overtaken += 1
        return [self._start(group) for group in batch]

    def _ready(self, targets: Iterable[str]) -> list[Waiting]:
        return [job for target in targets if (job := self._next(target, self._is_blocked))]

    def _next(self, target: str, unless: Callable[[str], bool]) -> Waiting | None:
        """Its oldest job, `unless` that holds for a qubit that it plays on."""
        job = next(iter(self._waiting[target].values()), None)
        return None if not job or any(map(unless, job.held)) else job

    def _is_blocked(self, target: str) -> bool:
        return self._blockers[target] > 0

    def _is_barred(self, target: str) -> bool:
        return bool(self._set_aside) and not self._set_aside.isdisjoint(self._rivals[target])

    def _startable(self, target: str) -> Waiting | None:
        if not (job := self._next(target, self._is_blocked)):
            return None
        if any(map(self._has_right_of_way, self._older_rivals(job))):
            return None
        rivals = filter(None, map(self._on_its_way, self._rivals[target]))
        return None if self._is_ahead(job, rivals) else job

    def _has_right_of_way(self, job: Waiting) -> bool:
        """Not behind another of its target, which may itself wait for those that this holds up."""
        is_overdue = job.overtaken >= self._max_overtakes
        return is_overdue and self._next(job.target, self._is_barred) is job

    def _on_its_way(self, target: str) -> Waiting | None:
        """Its job that plays, or that waits only for other jobs."""
        return self._playing.get(target) or self._next(target, self._is_barred)

    def _keeps_in_step(self, job: Waiting) -> bool:
        return job.stage is not None and job.overtaken < self._max_overtakes

    def _is_ahead(self, job: Waiting, others: Iterable[Waiting]) -> bool:
        """Qubits that began a task at different times would each play it alone."""
        return self._keeps_in_step(job) and any(map(job.follows, others))

    def _absent_partner(self, group: Group) -> str | None:
        """A rival at the same task that would join, were it not kept waiting for now."""
        if not all(map(self._keeps_in_step, group.jobs)):
            return None
        # The earliest task of all, or the partner could in turn be waiting for a member.
        stage = max(job.stage for job in group.jobs if job.stage)
        for job in filter(None, map(self._on_its_way, group.outsiders())):
            if job.target not in self._playing and job.stage == stage and group.timing_with(job):
                rivals = filter(None, map(self._on_its_way, self._rivals[job.target]))
                if self._is_blocked(job.target) or self._is_ahead(job, rivals):
                    return job.target
        return None

    def _compatible(self, jobs: list[Waiting]) -> list[Group]:
        chosen, free, taken = [], {job.target: job for job in jobs}, set[str]()
        for job in jobs:
            if taken.isdisjoint(job.held):
                chosen.append(Group(job, self._rivals).gather(free.get))
                for target in {each for member in chosen[-1].jobs for each in self._around(member)}:
                    taken.add(target)
                    free.pop(target, None)
        return chosen

    def _start(self, group: Group) -> list[str]:
        for job in group.jobs:
            self._playing[job.target] = job
            for target in self._taken(job.job_id, job.target).held:
                self.occupy(target)
        return [job.job_id for job in group.jobs]

    def _taken(self, job_id: str, target: str) -> Waiting:
        job = self._waiting[target].pop(job_id)
        self._wide.pop(job, None)
        self._to_review |= self._awaiting.pop(target, set())
        return job

    def _around(self, job: Waiting) -> frozenset[str]:
        """The targets that cannot run beside it."""
        return frozenset(rival for target in job.held for rival in self._rivals[target])

    def _load_s(self, target: str) -> float:
        return sum(self._remaining_s[rival] for rival in self._rivals[target])

    def _rank(self, job: Waiting) -> tuple[float, float, int]:
        """Where most work is waiting, idle hardware costs most, so those jobs go first."""
        return -self._load_s(job.target), -self._remaining_s[job.target], job.arrival

    def _older_rivals(self, job: Waiting) -> Iterator[Waiting]:
        near = self._wide.get(job) or self._rivals[job.target]
        waiting = [other for rival in near for other in self._waiting[rival].values()]
        waiting += [other for other, around in self._wide.items() if job.target in around]
        return (other for other in waiting if other.arrival < job.arrival)
