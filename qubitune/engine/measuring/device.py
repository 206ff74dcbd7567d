"""Owns the backend under an OS lock, and plays the jobs that the hardware lock has leased.

It plays no job twice: one that it has seen before gets its recorded outcome.
"""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks, PartLostError, SupersededError
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.hardware_claim import HardwareClaim
from qubitune.engine.measuring.job_log import JobLog
from qubitune.engine.measuring.jobs import ClockReading, Job, JobOutcome
from qubitune.engine.measuring.joint import playings_of
from qubitune.engine.measuring.players.driver_player import DriverPlayer
from qubitune.engine.measuring.players.player import Player
from qubitune.engine.measuring.players.simulator_player import SimulatorPlayer
from qubitune.hardware.backend import Simulator, load_backend
from qubitune.hardware.program import Reconfigure
from qubitune.model.session.result import JobRecord
from qubitune.model.statuses import ExecutionStatus
from qubitune.model.task_spec import BASE_CONFIGURATION


class Device:
    def __init__(self, host_config: HostConfig) -> None:
        self._host_config = host_config
        self._backend = load_backend(host_config.chip)
        self._batches: set[asyncio.Task[list[JobOutcome]]] = set()
        self._background = BackgroundTasks()
        self._lock_epoch = 0
        self._exits = AsyncExitStack()

    async def start(self) -> None:
        host_config = self._host_config
        claim = HardwareClaim(host_config)
        await claim.take()
        self._exits.callback(claim.release)
        self._log = self._exits.enter_context(closing(JobLog(host_config, claim)))
        await self._log.settle()
        self._player: Player = (
            SimulatorPlayer(host_config, self._backend, self._log)
            if isinstance(self._backend, Simulator)
            else DriverPlayer(host_config, self._backend, self._log)
        )
        self._exits.push_async_callback(self._player.close)
        await self._player.connect()
        self._exits.push_async_callback(self._background.cancel)

    async def close(self) -> None:
        await self._exits.aclose()

    async def ready(self) -> None:
        """Returns once this process alone drives the hardware."""

    async def adopt(self, lock_epoch: int) -> dict[str, str]:
        """Serves this lock from now on. Returns, once idle, why each quarantine holds."""
        self._lock_epoch = max(self._lock_epoch, lock_epoch)
        self._check_lease(lock_epoch)
        while self._batches:
            await asyncio.wait(self._batches)
        await self._player.finish()
        return dict(self._log.claim.quarantined)

    async def declare_idle(self, targets: Sequence[str]) -> None:
        await self._player.make_idle(targets)
        self._log.declare_idle(targets)

    async def clock(self) -> ClockReading:
        clock_s = self._player.clock_s
        return ClockReading(clock_s, self._log.drift_s_at(clock_s))

    async def set_drift(self, on: bool) -> None:
        if isinstance(self._backend, Simulator):
            self._log.set_drift(on, self._player.clock_s)

    async def idle_until(self, clock_s: float) -> None:
        if self._host_config.virtual_clock:
            self._log.idle_until(clock_s)

    async def play(self, lock_epoch: int, jobs: Sequence[Job]) -> list[JobOutcome]:
        """Starts `jobs` together, and returns the next outcomes: in real time theirs, and on a
        virtual clock those of whichever jobs end first."""
        self._check_lease(lock_epoch)
        start_s, answered, begun = self._player.clock_s, [], []
        for job in jobs:
            if outcome := self._log.recall(job) or self._refusal(job, start_s):
                answered.append(outcome)
            else:
                begun.append(job)
        if begun:
            self._log.started(begun, start_s)
        # A task of its own, so that jobs end and are recorded even if the lock has gone.
        batch = self._background.start(self._play(begun, start_s, may_wait=not answered))
        self._batches.add(batch)
        batch.add_done_callback(self._batches.discard)
        return answered + await asyncio.shield(batch)

    async def _play(self, jobs: list[Job], start_s: float, may_wait: bool) -> list[JobOutcome]:
        await self._log.settle()
        batch = list(playings_of(jobs, self._host_config.capabilities))
        return await self._player.play(batch, start_s, may_wait)

    def _check_lease(self, lock_epoch: int) -> None:
        if lock_epoch < self._lock_epoch:
            raise SupersededError("the lease is from a hardware lock that has been replaced")
        if lock_epoch > self._lock_epoch:
            raise PartLostError("the device has restarted since the lease was given")

    def _refusal(self, job: Job, clock_s: float) -> JobOutcome | None:
        if now() >= job.expires_at:
            reason = "the session expired while the job waited for hardware"
            return JobOutcome(job.job_id, status=ExecutionStatus.CANCELLED, reason=reason)
        loaded = self._log.memory(job.target).configuration
        needed = job.work.configuration
        if isinstance(job.work, Reconfigure) or needed in (BASE_CONFIGURATION, loaded):
            return None
        record = JobRecord(
            target=job.target,
            outline=job.outline,
            start_s=clock_s,
            end_s=clock_s,
            error=f"the job needs the '{needed}' configuration, but '{loaded}' is loaded",
            missing_configuration=True,
        )
        return JobOutcome(job.job_id, record)
