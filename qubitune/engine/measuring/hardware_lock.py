"""Leases a chip's hardware to jobs from every session, and paces the twin's virtual clock.

A lease lasts exactly as long as the device takes over its job, so no owner's death can leave one
behind. The queue is not durable: a worker sends its job again, and the device plays none twice.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from qubitune.engine.core import meters
from qubitune.engine.core.fence import Fence
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks, PartLostError, retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.batch_window import BatchWindow
from qubitune.engine.measuring.device import Device
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.graph.scheduler import Schedule
from qubitune.graph.topology import conflict_graph
from qubitune.hardware.program import Program
from qubitune.ledger import streams
from qubitune.ledger.store import Append
from qubitune.model.chip import target_order
from qubitune.model.errors import ConflictError
from qubitune.model.record import Record
from qubitune.model.statuses import ExecutionStatus


class _LockRecord(Record):
    quarantined: dict[str, str] = {}
    set_aside: dict[str, str] = {}
    """By qubit, the operator who is using its hardware."""
    by: str | None = None
    at: datetime | None = None


@dataclass
class _Pending:
    job: Job
    outcome: asyncio.Future[JobOutcome]
    asked_s: float = field(default_factory=time.monotonic)
    leased: bool = False
    followers: list["_Pending"] = field(default_factory=list)
    """Jobs of MUX mates that share this one's data."""
    follows: bool = False
    served: set[str] = field(default_factory=set)


class HardwareLock:
    def __init__(self, host_config: HostConfig, device: Device) -> None:
        self._host_config, self._device = host_config, device
        self._ledger = host_config.storage.open()
        self._schedule = Schedule(conflict_graph(host_config.chip))
        self._pending: dict[str, _Pending] = {}
        self._arrivals: list[_Pending] = []
        self._leased: set[str] = set()
        self._shared: dict[tuple[str, str], _Pending] = {}
        self._cancelled: set[str] = set()
        self._holders: set[str] = set()
        self._thinking: set[str] = set()
        self._jobs_by_holder: Counter[str | None] = Counter()
        self._ticking = self._draining = False
        self._idle = asyncio.Event()
        self._background = BackgroundTasks()
        self._batch_window = BatchWindow(self._background, self._pump)

    async def start(self) -> None:
        # First the device's OS lock, so that a second process cannot fence the rightful one out.
        await self._device.ready()
        stream = streams.lock_stream(self._host_config.hardware_id)
        length, record = self._ledger.last(stream)
        self._fence = Fence(self._ledger, stream, length)
        found = _LockRecord.model_validate_json(record or "{}")
        self._quarantined, self._set_aside = found.quarantined, found.set_aside
        for target in self._set_aside:
            self._schedule.occupy(target)
        self._save()
        self._epoch = self._fence.length
        unproven = await self._device.adopt(self._epoch)
        why = "a job was playing when the device stopped"
        self._quarantine({target: why for target in unproven if target not in self._quarantined})

    async def close(self) -> None:
        await self._background.cancel()
        self._ledger.close()

    async def run(self, job: Job) -> JobOutcome:
        """Waits for the hardware that the job needs, all of it, and for the job to end."""
        pending = self._pending.get(job.job_id)
        if pending is None:
            self._jobs_by_holder[job.holder] += 1
            self._thinking.discard(job.holder or "")
            pending = _Pending(job, asyncio.get_running_loop().create_future())
            self._pending[job.job_id] = pending
            self._arrivals.append(pending)
        self._pump()
        return await asyncio.shield(pending.outcome)

    async def hold(self, holders: Sequence[str]) -> None:
        """The virtual clock stands still while any of these is not waiting for hardware."""
        self._holders.update(holders)
        self._thinking.update(holder for holder in holders if not self._jobs_by_holder[holder])

    async def release(self, holders: Sequence[str], targets: Sequence[str] = ()) -> None:
        """`targets` will want no hardware for now."""
        self._holders.difference_update(holders)
        self._thinking.difference_update(holders)
        for target in targets:
            self._schedule.retire(target)
        self._pump()

    async def cancel(self, operation_ids: Sequence[str]) -> None:
        """A job that is playing ends normally; these operations start no other."""
        self._cancelled.update(operation_ids)
        self._refuse_waiting()

    async def drain(self) -> None:
        """Starts nothing more, and returns when the hardware is idle."""
        self._draining = True
        self._idle.clear()
        self._pump()
        await self._idle.wait()

    async def quarantined(self) -> dict[str, str]:
        return dict(self._quarantined)

    async def clear_quarantine(self, targets: Sequence[str], by: str) -> None:
        await retry_briefly(lambda: self._device.declare_idle(targets))
        self._quarantined = {t: why for t, why in self._quarantined.items() if t not in targets}
        self._save(by)

    async def set_aside(self, targets: Sequence[str], by: str) -> None:
        """Keeps jobs waiting that conflict with these qubits. Returns once none is playing."""
        if taken := [t for t in targets if self._set_aside.get(t, by) != by]:
            raise ConflictError(f"qubit {taken[0]} is held by {self._set_aside[taken[0]]}")
        for target in set(targets) - set(self._set_aside):
            self._schedule.occupy(target)
        self._set_aside = self._set_aside | dict.fromkeys(targets, by)
        self._save(by)
        rivals = {rival for target in targets for rival in self._schedule.rivals(target)}
        leased = (self._pending[job_id] for job_id in self._leased)
        if playing := [each.outcome for each in leased if each.job.target in rivals]:
            await asyncio.wait(playing)

    async def give_back(self, targets: Sequence[str], by: str) -> None:
        for target in set(targets) & set(self._set_aside):
            self._schedule.vacate(target)
        self._set_aside = {t: who for t, who in self._set_aside.items() if t not in targets}
        self._save(by)
        self._pump()

    async def held(self) -> dict[str, str]:
        return dict(self._set_aside)

    def _admit_arrivals(self) -> None:
        """Jobs of one instant join the queue by qubit, whichever call came first."""
        arrivals, self._arrivals = self._arrivals, []
        for pending in sorted(arrivals, key=lambda each: target_order(each.job.target)):
            self._admit(pending)

    def _admit(self, pending: _Pending) -> None:
        job = pending.job
        if refusal := self._refusal(job):
            self._resolve(pending, refusal)
        elif leader := self._leader_for(pending):
            pending.follows = True
            leader.followers.append(pending)
            if leader.outcome.done():
                self._serve_followers(leader)
        else:
            self._schedule.add(job.job_id, job.target, job.remaining_s, job.seconds)

    def _refusal(self, job: Job) -> JobOutcome | None:
        if job.operation_id in self._cancelled:
            return JobOutcome(job.job_id, status=ExecutionStatus.CANCELLED, reason="cancelled")
        # A driver that plays one batch at a time is stuck for every qubit if it is for one.
        affecting = (
            self._schedule.rivals(job.target)
            if self._host_config.capabilities.overlapping_jobs
            else self._quarantined
        )
        for target in affecting if self._quarantined else ():
            if why := self._quarantined.get(target):
                reason = f"the hardware of qubit {target} is quarantined ({why})"
                return JobOutcome(job.job_id, reason=reason, maybe_playing=True)
        return None

    def _refuse_waiting(self) -> None:
        self._admit_arrivals()
        for pending in list(self._pending.values()):
            waits = not (pending.leased or pending.follows or pending.outcome.done())
            if waits and (refusal := self._refusal(pending.job)):
                self._schedule.withdraw(pending.job.job_id, pending.job.target)
                self._resolve(pending, refusal)
        self._pump()

    def _leader_for(self, pending: _Pending) -> _Pending | None:
        """The job of a MUX mate whose data will do. A qubit that asks twice wants fresh data."""
        job = pending.job
        if not isinstance(job.work, Program) or job.work.shared_as is None:
            return None
        with self._fence.incarnation.fatal_if_unsure():
            if self._ledger.last(streams.job_stream(job.job_id))[0]:
                return None
        key = self._host_config.chip.qubits[job.target].mux, job.work.shared_as
        leader = self._shared.get(key)
        if leader and (leader.job.session_id, leader.job.outline) == (job.session_id, job.outline):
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
            follower.follows = False
            if outcome.record is None or not outcome.readings:
                self._admit(follower)
                continue
            job_id = follower.job.job_id
            shared = Append(0, [outcome.record.model_dump_json()])
            with self._fence.incarnation.fatal_if_unsure():
                self._ledger.append({streams.job_stream(job_id): shared})
            self._resolve(follower, outcome._replace(job_id=job_id))

    def _resolve(self, pending: _Pending, outcome: JobOutcome) -> None:
        del self._pending[pending.job.job_id]
        holder = pending.job.holder
        self._jobs_by_holder[holder] -= 1
        if not self._jobs_by_holder[holder]:
            del self._jobs_by_holder[holder]
            if holder in self._holders:
                self._thinking.add(holder)
        pending.outcome.set_result(outcome)
        self._serve_followers(pending)

    def _lease(self) -> list[Job]:
        if self._draining or (self._leased and not self._host_config.capabilities.overlapping_jobs):
            return []
        overlapping = self._host_config.capabilities.overlapping_jobs
        job_ids = self._schedule.start_jobs() if overlapping else self._schedule.start_batch()
        self._leased.update(job_ids)
        for job_id in job_ids:
            self._pending[job_id].leased = True
            meters.LEASE_WAIT.record(time.monotonic() - self._pending[job_id].asked_s)
        meters.QUEUE_LENGTH.record(len(self._pending) - len(self._leased))
        meters.JOBS_PLAYING.record(len(self._leased))
        return [self._pending[job_id].job for job_id in job_ids]

    def _pump(self) -> None:
        if not self._host_config.virtual_clock:
            self._start_playing()
        elif not self._ticking and (self._draining or not self._thinking):
            self._ticking = True
            self._background.start(self._tick())
        if not self._leased:
            self._idle.set()

    def _start_playing(self) -> None:
        self._admit_arrivals()
        if not self._waits_for_company() and (jobs := self._lease()):
            overlapping = self._host_config.capabilities.overlapping_jobs
            for batch in [[job] for job in jobs] if overlapping else [jobs]:
                self._background.start(self._play(batch))

    def _waits_for_company(self) -> bool:
        is_busy = self._host_config.capabilities.overlapping_jobs or self._leased or self._draining
        return self._batch_window.goes_on(bool(self._pending and self._thinking and not is_busy))

    async def _tick(self) -> None:
        """Leases only when every runner has asked, so arrival order cannot change a schedule."""
        try:
            while self._draining or not self._thinking:
                if self._arrivals:
                    self._admit_arrivals()  # This may answer a job at once.
                    continue
                jobs = self._lease()
                if not self._leased:
                    break
                await self._ask_device(self._device.advance, jobs)
        finally:
            self._ticking = False
        if not self._leased:
            self._idle.set()

    async def _play(self, jobs: list[Job]) -> None:
        with self._batch_window.timing():
            await self._ask_device(self._device.play, jobs)
        self._pump()

    async def _ask_device(
        self,
        ask: Callable[[int, list[Job]], Awaitable[list[JobOutcome]]],
        jobs: list[Job],
    ) -> None:
        try:
            outcomes = await ask(self._epoch, jobs)
        except Exception as error:
            # Only the device's log can tell what became of the leased jobs, so start afresh.
            self._fence.incarnation.end(error)
            raise PartLostError(str(error)) from error
        unproven = {}
        for outcome in outcomes:
            pending = self._pending[outcome.job_id]
            self._leased.remove(outcome.job_id)
            self._schedule.vacate(pending.job.target)
            if outcome.maybe_playing:
                unproven[pending.job.target] = outcome.reason
            self._resolve(pending, outcome)
        self._quarantine(unproven)

    def _quarantine(self, reasons: dict[str, str]) -> None:
        if reasons:
            self._quarantined = self._quarantined | reasons
            self._refuse_waiting()
            self._save()

    def _save(self, by: str | None = None) -> None:
        record = _LockRecord(
            quarantined=self._quarantined, set_aside=self._set_aside, by=by, at=now()
        )
        self._fence.append([record.model_dump_json()])
