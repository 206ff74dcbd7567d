"""Leases a chip's hardware to jobs from every session, and keeps it from them when it must.

A lease lasts exactly as long as the device takes over its job, so no owner's death can leave one
behind.
"""

import asyncio
from collections.abc import Sequence

from qubitune.engine.core.fence import Fence
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import (
    BackgroundTasks,
    PartLostError,
    own_incarnation,
    retry_briefly,
)
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.device import Device
from qubitune.engine.measuring.job_queue import JobQueue
from qubitune.engine.measuring.jobs import ClockReading, Job, JobOutcome, Restraints
from qubitune.engine.measuring.pacing import pacing_for
from qubitune.ledger import streams
from qubitune.ledger.restrictions import LockRecord, read_lock
from qubitune.model.chip import qubits_of, target_phrase
from qubitune.model.errors import ConflictError
from qubitune.model.statuses import ExecutionStatus


class HardwareLock:
    def __init__(self, host_config: HostConfig, device: Device) -> None:
        self._host_config, self._device = host_config, device
        self._ledger = host_config.storage.open()
        self._queue = JobQueue(
            host_config, self._ledger, own_incarnation(), self._refusal, self._is_paused
        )
        self._schedule = self._queue.schedule
        self._restraints: dict[str, Restraints] = {}
        self._idle = asyncio.Event()
        self._background = BackgroundTasks()
        self._pacing = pacing_for(host_config, self._queue, self._play, self._background)

    async def start(self) -> None:
        # First the device's OS lock, so that a second process cannot fence the rightful one out.
        await self._device.ready()
        hardware_id = self._host_config.hardware_id
        length, found = read_lock(self._ledger, hardware_id)
        self._fence = Fence(self._ledger, streams.lock_stream(hardware_id), length)
        self._quarantined, self._set_aside = found.quarantined, found.set_aside
        for target in self._set_aside:
            self._schedule.set_aside(target)
        self._save()
        self._epoch = self._fence.length
        self._quarantined = await self._device.adopt(self._epoch)
        self._save()

    async def close(self) -> None:
        await self._background.cancel()
        self._ledger.close()

    async def run(self, job: Job) -> JobOutcome:
        """Waits for the hardware that the job needs, all of it, and for the job to end."""
        if job.session_id not in self._restraints:
            raise PartLostError("the hardware lock has restarted, and the job may be paused")
        outcome = self._queue.submit(job)
        self._pacing.pump()
        return await asyncio.shield(outcome)

    async def expect(self, runners: Sequence[str]) -> None:
        """These will soon ask for hardware, so a batch or the virtual clock waits for them."""
        self._queue.runners.add(runners)

    async def stop_expecting(self, runners: Sequence[str], targets: Sequence[str] = ()) -> None:
        """`targets` will want no hardware for now."""
        self._queue.runners.remove(runners)
        for target in targets:
            self._schedule.retire(target)
        self._pacing.pump()

    async def restrain(self, session_id: str, restraints: Restraints) -> None:
        """Replaces the session's earlier ones. A job that is playing ends normally."""
        before = self._restraints.get(session_id, restraints)
        self._restraints[session_id] = restraints
        if restraints != before:
            self._review_waiting()

    async def is_quiet(self, unsettled: Sequence[tuple[str, str | None]]) -> bool:
        """Whether nothing plays, and no action of these sessions and campaigns can start a job."""
        return not (self._queue.leased or self._quarantined) and all(
            (own := self._restraints.get(session_id)) and campaign_id in own.paused | own.cancelled
            for session_id, campaign_id in unsettled
        )

    async def drain(self) -> None:
        """Starts nothing more, and returns when the hardware is idle."""
        self._queue.draining = True
        self._pacing.pump()
        if self._queue.leased:
            self._idle.clear()
            await self._idle.wait()

    async def clock(self) -> ClockReading:
        return await retry_briefly(self._device.clock)

    async def set_drift(self, on: bool) -> None:
        """Lets a simulated chip drift from now on, or keeps it where it has drifted to."""
        await retry_briefly(lambda: self._device.set_drift(on))

    async def idle_until(self, clock_s: float) -> None:
        """Moves a virtual clock forward, unless jobs are about to."""
        if self._queue.is_idle:
            await retry_briefly(lambda: self._device.idle_until(clock_s))

    async def quarantined(self) -> dict[str, str]:
        return dict(self._quarantined)

    async def clear_quarantine(self, targets: Sequence[str], by: str) -> list[str]:
        """Returns those freed. Naming every qubit also frees those of another chip file."""
        is_all = self._host_config.chip.qubits.keys() <= set(targets)
        freed = [
            target
            for target in self._quarantined
            if is_all or target in targets or set(qubits_of(target)) <= set(targets)
        ]
        await retry_briefly(lambda: self._device.declare_idle(freed))
        self._quarantined = {t: why for t, why in self._quarantined.items() if t not in freed}
        self._save(by)
        return freed

    async def set_aside(self, targets: Sequence[str], by: str) -> None:
        """Keeps jobs waiting that conflict with these qubits. Returns once none is playing."""
        if taken := [t for t in targets if self._set_aside.get(t, by) != by]:
            raise ConflictError(f"{target_phrase(taken[0])} is held by {self._set_aside[taken[0]]}")
        for target in set(targets) - set(self._set_aside):
            self._schedule.set_aside(target)
        self._set_aside = self._set_aside | dict.fromkeys(targets, by)
        self._save(by)
        rivals = {rival for target in targets for rival in self._schedule.rivals(target)}
        if playing := self._queue.playing_on(rivals):
            await asyncio.wait(playing)

    async def give_back(self, targets: Sequence[str], by: str) -> None:
        for target in set(targets) & set(self._set_aside):
            self._schedule.give_back(target)
        self._set_aside = {t: who for t, who in self._set_aside.items() if t not in targets}
        self._save(by)
        self._pacing.pump()

    async def held(self) -> dict[str, str]:
        return dict(self._set_aside)

    def _is_paused(self, job: Job) -> bool:
        return job.campaign_id in self._restraints[job.session_id].paused

    def _refusal(self, job: Job) -> JobOutcome | None:
        if self._restraints[job.session_id].cancels(job):
            return JobOutcome(job.job_id, status=ExecutionStatus.CANCELLED, reason="cancelled")
        overlapping = self._host_config.capabilities.overlapping_jobs
        for target, why in self._quarantined.items():
            # A driver that plays one batch at a time is stuck for every qubit if it is for one,
            # and nothing says what a qubit of another chip file conflicts with.
            is_apart = overlapping and self._host_config.chip.has(target)
            if not is_apart or any(self._schedule.conflict(target, own) for own in job.held):
                reason = f"the hardware of {target_phrase(target)} is quarantined ({why})"
                return JobOutcome(job.job_id, reason=reason, maybe_playing=True)
        return None

    def _review_waiting(self) -> None:
        self._queue.review_waiting()
        self._pacing.pump()

    async def _play(self, jobs: list[Job]) -> None:
        try:
            outcomes = await self._device.play(self._epoch, jobs)
        except Exception as error:
            # Only the device's log can tell what became of the leased jobs, so start afresh.
            self._fence.incarnation.end(error)
            raise PartLostError(str(error)) from error
        ended = {target: o for o in outcomes for target in self._queue.end_lease(o)}
        self._quarantine({target: o.reason for target, o in ended.items() if o.maybe_playing})
        if not self._queue.leased:
            self._idle.set()

    def _quarantine(self, reasons: dict[str, str]) -> None:
        if reasons:
            self._quarantined = self._quarantined | reasons
            self._review_waiting()
            self._save()

    def _save(self, by: str | None = None) -> None:
        record = LockRecord(
            quarantined=self._quarantined, set_aside=self._set_aside, by=by, at=now()
        )
        self._fence.append([record.model_dump_json()])
