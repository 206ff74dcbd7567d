"""The jobs that wait for hardware or hold it. It is not durable: a worker sends its job again."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

from qubitune.engine.core import meters
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import Incarnation
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.graph.scheduling.scheduler import Schedule
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.hardware.program import Program
from qubitune.ledger import streams
from qubitune.ledger.store import Append, Ledger
from qubitune.model.chip import is_coupling, target_order

# A job must not wait on one of another campaign, which may be paused.
_shared_within = attrgetter("session_id", "campaign_id", "outline")


class Runners:
    """Which hosted runners are between two jobs, and so are about to ask for another."""

    def __init__(self) -> None:
        self.thinking: set[str] = set()
        self._hosted: set[str] = set()
        self._jobs: Counter[str | None] = Counter()

    def add(self, runners: Sequence[str]) -> None:
        self._hosted.update(runners)
        self.thinking.update(runner for runner in runners if not self._jobs[runner])

    def remove(self, runners: Sequence[str]) -> None:
        self._hosted.difference_update(runners)
        self.thinking.difference_update(runners)

    def asked(self, runner: str | None) -> None:
        self._jobs[runner] += 1
        self.thinking.discard(runner or "")

    def answered(self, runner: str | None) -> None:
        self._jobs[runner] -= 1
        if not self._jobs[runner]:
            del self._jobs[runner]
            if runner in self._hosted:
                self.thinking.add(runner)


@dataclass
class _Pending:
    job: Job
    outcome: asyncio.Future[JobOutcome]
    asked_s: float = field(default_factory=time.monotonic)
    followers: list["_Pending"] = field(default_factory=list)
    """Jobs of MUX mates that share this one's data."""
    is_parked: bool = False
    """Its campaign is paused."""
    served: set[str] = field(default_factory=set)


class JobQueue:
    def __init__(
        self,
        host_config: HostConfig,
        ledger: Ledger,
        incarnation: Incarnation,
        refusal: Callable[[Job], JobOutcome | None],
        is_paused: Callable[[Job], bool],
    ) -> None:
        self._chip, self._overlapping = host_config.chip, host_config.capabilities.overlapping_jobs
        self._ledger, self._incarnation, self._refusal = ledger, incarnation, refusal
        self._is_paused = is_paused
        self.schedule, self.runners = Schedule(conflict_graph(host_config.chip)), Runners()
        self.leased: set[str] = set()
        self.draining = False
        """Nothing more is leased."""
        self._pending: dict[str, _Pending] = {}
        # Apart, since they are asked for at every arrival and a thousand jobs may be pending.
        self._scheduled: set[str] = set()
        self._offering: set[str] = set()
        self._arrivals: list[_Pending] = []
        self._shared: dict[tuple[str, str], _Pending] = {}

    @property
    def has_waiting_jobs(self) -> bool:
        return bool(self._scheduled)

    @property
    def may_join(self) -> bool:
        """Whether a waiting job could share a program with one that is still to come."""
        return bool(self._offering)

    @property
    def is_idle(self) -> bool:
        """Whether no job plays or waits, but for those of paused campaigns."""
        return all(pending.is_parked for pending in self._pending.values())

    def submit(self, job: Job) -> asyncio.Future[JobOutcome]:
        if (pending := self._pending.get(job.job_id)) is None:
            self.runners.asked(job.runner)
            pending = _Pending(job, asyncio.get_running_loop().create_future())
            self._pending[job.job_id] = pending
            self._arrivals.append(pending)
        return pending.outcome

    def admit_arrivals(self) -> bool:
        """Jobs of one instant join by qubit, whichever call came first. False if none came."""
        arrivals, self._arrivals = self._arrivals, []
        for pending in sorted(arrivals, key=lambda each: target_order(each.job.target)):
            self._admit(pending)
        return bool(arrivals)

    def review_waiting(self) -> None:
        """After the reasons to refuse or to pause a job have changed."""
        self.admit_arrivals()
        for job_id, pending in list(self._pending.items()):
            if pending.outcome.done() or not (job_id in self._scheduled or pending.is_parked):
                continue
            if refusal := self._refusal(pending.job):
                self._withdraw(pending)
                self._resolve(pending, refusal)
            else:
                self._schedule_or_park(pending)

    def lease(self) -> list[list[Job]]:
        """With the jobs of one aligned program together."""
        if self.draining or (self.leased and not self._overlapping):
            return []
        groups = self.schedule.start_jobs() if self._overlapping else self.schedule.start_batch()
        for job_id in chain.from_iterable(groups):
            self.leased.add(job_id)
            self._unschedule(job_id)
            meters.LEASE_WAIT.record(time.monotonic() - self._pending[job_id].asked_s)
        meters.QUEUE_LENGTH.record(len(self._pending) - len(self.leased))
        meters.JOBS_PLAYING.record(len(self.leased))
        return [
            [self._pending[job_id].job._replace(offer=None, group=group[0]) for job_id in group]
            for group in groups
        ]

    def end_lease(self, outcome: JobOutcome) -> tuple[str, ...]:
        """Returns the targets that the job played on."""
        pending = self._pending[outcome.job_id]
        self.leased.remove(outcome.job_id)
        for target in pending.job.held:
            self.schedule.vacate(target)
        self._resolve(pending, outcome)
        return pending.job.held

    def playing_on(self, targets: Collection[str]) -> list[asyncio.Future[JobOutcome]]:
        leased = (self._pending[job_id] for job_id in self.leased)
        return [each.outcome for each in leased if any(t in targets for t in each.job.held)]

    def _admit(self, pending: _Pending) -> None:
        job = pending.job
        if refusal := self._refusal(job):
            self._resolve(pending, refusal)
        elif leader := self._leader_for(pending):
            leader.followers.append(pending)
            if leader.outcome.done():
                self._serve_followers(leader)
        else:
            self._schedule_or_park(pending)

    def _schedule_or_park(self, pending: _Pending) -> None:
        job = pending.job
        pending.is_parked = self._is_paused(job)
        if pending.is_parked:
            self._withdraw(pending)
        elif job.job_id not in self._scheduled:
            self._scheduled.add(job.job_id)
            if job.offer:
                self._offering.add(job.job_id)
            self.schedule.add(
                job.job_id,
                job.target,
                job.remaining_s,
                job.seconds,
                job.offer,
                job.others,
                job.stage,
            )

    def _withdraw(self, pending: _Pending) -> None:
        if pending.job.job_id in self._scheduled:
            self._unschedule(pending.job.job_id)
            self.schedule.withdraw(pending.job.job_id, pending.job.target)
            self.schedule.retire(pending.job.target)

    def _unschedule(self, job_id: str) -> None:
        self._scheduled.remove(job_id)
        self._offering.discard(job_id)

    def _leader_for(self, pending: _Pending) -> _Pending | None:
        """The job of a MUX mate whose data will do. A qubit that asks twice wants fresh data."""
        job = pending.job
        if (
            not isinstance(job.work, Program)
            or job.work.shared_as is None
            or is_coupling(job.target)
        ):
            return None
        with self._incarnation.fatal_if_unsure():
            if self._ledger.last(streams.job_stream(job.job_id))[0]:
                return None
        key = self._chip.qubits[job.target].mux, job.work.shared_as
        leader = self._shared.get(key)
        if leader and _shared_within(leader.job) == _shared_within(job):
            has_failed = leader.outcome.done() and not leader.outcome.result().readings
            if job.target not in leader.served and not has_failed:
                leader.served.add(job.target)
                return leader
        self._shared[key] = pending
        pending.served.add(job.target)
        return None

    def _serve_followers(self, leader: _Pending) -> None:
        outcome, followers, leader.followers = leader.outcome.result(), leader.followers, []
        for follower in followers:
            if outcome.record is None or not outcome.readings:
                self._admit(follower)
                continue
            job_id = follower.job.job_id
            shared = Append(0, [outcome.record.model_dump_json()])
            with self._incarnation.fatal_if_unsure():
                self._ledger.append({streams.job_stream(job_id): shared})
            self._resolve(follower, outcome._replace(job_id=job_id))

    def _resolve(self, pending: _Pending, outcome: JobOutcome) -> None:
        del self._pending[pending.job.job_id]
        self.runners.answered(pending.job.runner)
        pending.outcome.set_result(outcome)
        self._serve_followers(pending)
