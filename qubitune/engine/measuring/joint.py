"""Turns leased jobs into what the backend plays: one aligned program for those that are joined."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qubitune.engine.measuring.jobs import Job
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.cost import joint_seconds
from qubitune.hardware.program import Program, Reconfigure


class Playing(NamedTuple):
    job: Job
    """With the shots that it gets back."""
    works: Mapping[str, Program | Reconfigure]
    """By target, everything on its timeline, its own work included."""
    seconds: float

    @property
    def others(self) -> tuple[str, ...]:
        return tuple(target for target in self.works if target != self.job.target)


def playings_of(jobs: Sequence[Job], capabilities: Capabilities) -> Iterator[Playing]:
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.group or job.job_id, []).append(job)
    for group in groups.values():
        programs: dict[str, Program] = {}
        for job in group:
            if isinstance(job.work, Program):
                programs |= job.work.with_companions(job.target)
        if len(programs) < 2:
            yield from (Playing(job, {job.target: job.work}, job.seconds) for job in group)
            continue
        works = aligned(programs)
        seconds = joint_seconds(works.values(), capabilities)
        for job in group:
            assert isinstance(job.work, Program)
            read = job.work.read_from(works[job.target].shots)
            yield Playing(job._replace(work=read), works, seconds)
