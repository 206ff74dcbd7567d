"""Gathers waiting jobs of conflicting qubits into one aligned program."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self


class Timing(Protocol):
    def beside(self, other: Self, /) -> Self | None:
        """That of both in one program, or None if they cannot be lined up."""

    @property
    def playing_seconds(self) -> float: ...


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
    overtaken: int = 0

    @property
    def held(self) -> tuple[str, ...]:
        return self.target, *self.beside


class Group(NamedTuple):
    jobs: list[Waiting]
    seconds: float


def gathered(
    first: Waiting,
    rivals: Callable[[str], Iterable[str]],
    startable: Callable[[str], Waiting | None],
) -> Group:
    """With every rival, and rival of those, that all its own rivals in the group can bear, and that
    adds less time than it would take alone."""
    members = {first.target: first}
    if first.offer is None:
        return Group([first], first.seconds)
    timing, loading_s = first.offer.timing, _loading_s(first.seconds, first.offer)
    seen, due = {first.target}, [first.target]
    for member in due:
        for target in [each for each in rivals(member) if each not in seen]:
            seen.add(target)
            if not ((job := startable(target)) and job.offer):
                continue
            if not all(_bear(job, members[each]) for each in rivals(target) if each in members):
                continue
            both = timing.beside(job.offer.timing)
            if both and both.playing_seconds - timing.playing_seconds < job.seconds:
                members[target], timing = job, both
                loading_s = max(loading_s, _loading_s(job.seconds, job.offer))
                due.append(target)
    return Group(list(members.values()), loading_s + timing.playing_seconds)


def _loading_s(seconds: float, offer: Offer) -> float:
    return seconds - offer.timing.playing_seconds


def _bear(one: Waiting, other: Waiting) -> bool:
    return bool(
        one.offer
        and other.offer
        and other.target in one.offer.tolerates
        and one.target in other.offer.tolerates
    )
