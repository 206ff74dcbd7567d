"""Gathers waiting jobs of conflicting qubits into one aligned program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol, Self

MAX_JOINED = 64
"""A larger program would wait for its slowest qubit more than it saves."""


class Timing(Protocol):
    def beside(self, other: Self, /) -> Self | None:
        """That of both in one program, or None if they cannot be lined up."""

    @property
    def playing_seconds(self) -> float: ...


class Stage(NamedTuple):
    """A task's place in its plans, as the usual chip time that is left at its start and its end."""

    from_s: float
    to_s: float


class Offer(NamedTuple):
    """On what terms a job shares a program."""

    tolerates: frozenset[str]
    timing: Timing


@dataclass(eq=False)
class Waiting:
    job_id: str
    target: str
    arrival: int
    seconds: float
    offer: Offer | None = None
    beside: tuple[str, ...] = ()
    """The other qubits that it plays on."""
    stage: Stage | None = None
    """None if it does not keep in step with other qubits."""
    overtaken: int = 0

    @property
    def held(self) -> tuple[str, ...]:
        return self.target, *self.beside

    def follows(self, other: "Waiting") -> bool:
        """Whether the other's next task is this one."""
        mine, theirs = self.stage, other.stage
        return bool(mine and theirs and theirs.from_s > theirs.to_s == mine.from_s)

    def may_join(self, other: "Waiting") -> bool:
        return bool(
            self.offer
            and other.offer
            and other.target in self.offer.tolerates
            and self.target in other.offer.tolerates
        )


class Group:
    """Jobs for one program, in which all rivals tolerate each other."""

    def __init__(self, first: Waiting, rivals: Mapping[str, Sequence[str]]) -> None:
        self._members, self._rivals = {first.target: first}, rivals
        self._timing = first.offer.timing if first.offer else None
        self._loading_s = _loading_s(first)

    @property
    def jobs(self) -> list[Waiting]:
        return list(self._members.values())

    @property
    def seconds(self) -> float:
        return self._loading_s + (self._timing.playing_seconds if self._timing else 0.0)

    def outsiders(self) -> Iterator[str]:
        """The targets that conflict with it."""
        around = dict.fromkeys(each for member in self._members for each in self._rivals[member])
        return (target for target in around if target not in self._members)

    def timing_with(self, job: Waiting) -> Timing | None:
        """None unless it may join, and adds less time than it would take alone."""
        if not (self._timing and job.offer) or len(self._members) >= MAX_JOINED:
            return None
        rivals = (self._members.get(target) for target in self._rivals[job.target])
        if not all(map(job.may_join, filter(None, rivals))):
            return None
        both = self._timing.beside(job.offer.timing)
        is_quicker = both and both.playing_seconds - self._timing.playing_seconds < job.seconds
        return both if is_quicker else None

    def gather(self, startable: Callable[[str], Waiting | None]) -> Self:
        """Takes in rivals, and their rivals in turn.

        First come those whose blockers are shut out already, so the rest can form groups as large.
        On a lattice, that finds the checkerboard (Leighton's "recursive largest first").
        """
        if not self._timing:
            return self
        job_of = cache(startable)

        @cache
        def blockers(job: Waiting) -> set[str]:
            """The rivals at the same task that it may not join."""
            others = filter(None, map(job_of, self._rivals[job.target]))
            return {o.target for o in others if o.stage == job.stage and not job.may_join(o)}

        (latest,) = self.jobs
        seen, shut_out, candidates = {latest.target}, set[str](), list[Waiting]()
        while True:
            if latest.target in self._members:
                shut_out |= blockers(latest)
                new = [each for each in self._rivals[latest.target] if each not in seen]
                seen.update(new)
                candidates += filter(None, map(job_of, new))
            if not (candidates := [job for job in candidates if job.target not in shut_out]):
                return self
            latest = min(candidates, key=lambda j: (-len(blockers(j) & shut_out), len(blockers(j))))
            candidates.remove(latest)
            if timing := self.timing_with(latest):
                self._members[latest.target], self._timing = latest, timing
                self._loading_s = max(self._loading_s, _loading_s(latest))


def _loading_s(job: Waiting) -> float:
    return job.seconds - (job.offer.timing.playing_seconds if job.offer else 0.0)
