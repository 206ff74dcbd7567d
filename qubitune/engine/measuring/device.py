"""Owns the backend, plays the jobs that the hardware lock has leased, and keeps the clock.

It plays no job twice: one that it has seen before gets its recorded outcome.
"""

import asyncio
import hashlib
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from qubitune.engine.core import meters
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks, PartLostError, SupersededError
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.job_log import JobLog
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.engine.measuring.running_job import RunningJob
from qubitune.hardware.backend import Driver, InstrumentError, Simulator, load_backend
from qubitune.hardware.program import Readings, Reconfigure
from qubitune.hardware.splitting import run_within_limits
from qubitune.model.chip import target_order
from qubitune.model.errors import ConflictError
from qubitune.model.session.result import JobRecord
from qubitune.model.statuses import ExecutionStatus
from qubitune.model.task_spec import BASE_CONFIGURATION

# A device that has just died may take a moment to let go.
_OS_LOCK_WAIT_S = 1.0
# Time for a reply to leave, or a call to arrive, between two simulations.
_REPLY_FIRST_S = 0.001

AnswerT = TypeVar("AnswerT")


class Device:
    def __init__(self, host_config: HostConfig) -> None:
        self._host_config = host_config
        self._backend = load_backend(host_config.chip)
        self._simulator = self._backend if isinstance(self._backend, Simulator) else None
        self._playing: list[RunningJob] = []
        self._batches: set[asyncio.Task[list[JobOutcome]]] = set()
        self._background = BackgroundTasks()
        self._ahead: asyncio.Task[None] | None = None
        self._lock_epoch = 0
        self._threads = self._new_threads()
        self._hung = False
        # Real instruments are the same whichever state directory a process uses.
        own = host_config.simulated and not host_config.storage.redis_url
        folder = host_config.storage.directory if own else Path(tempfile.gettempdir())
        owner = host_config.storage.redis_url if host_config.simulated else None
        key = hashlib.sha256(f"{host_config.hardware_id} {owner}".encode()).hexdigest()[:16]
        self._os_lock = FileLock(folder / f"qubitune-device-{key}.lock", thread_local=False)
        self._exits = AsyncExitStack()

    async def start(self) -> None:
        try:
            await asyncio.to_thread(self._os_lock.acquire, timeout=_OS_LOCK_WAIT_S)
        except (Timeout, PermissionError):
            raise ConflictError(
                f"another process is driving {self._host_config.hardware_id}"
            ) from None
        self._exits.callback(self._os_lock.release)
        self._log = self._exits.enter_context(closing(JobLog(self._host_config)))
        await self._log.settle()
        self._clock_origin = self._log.clock_s, time.monotonic()
        if not isinstance(self._backend, Simulator):
            try:
                await self._in_driver_thread(self._backend.connect)
            except Exception as error:
                raise ConflictError(f"the backend could not connect: {error!r}") from error
            self._exits.push_async_callback(self._disconnect, self._backend)
        self._exits.push_async_callback(self._background.cancel)

    async def close(self) -> None:
        await self._exits.aclose()

    async def ready(self) -> None:
        """Returns once this process alone drives the hardware."""

    async def adopt(self, lock_epoch: int) -> list[str]:
        """Serves this lock from now on. Returns, once idle, the targets not proven idle."""
        self._lock_epoch = max(self._lock_epoch, lock_epoch)
        self._check_lease(lock_epoch)
        while self._batches:
            await asyncio.wait(self._batches)
        while self._playing and self._host_config.virtual_clock:
            self._finish_earliest()
        return sorted(self._log.left_playing)

    async def declare_idle(self, targets: Sequence[str]) -> None:
        """First puts back the oscillators that an interrupted job may have left retuned."""
        if self._hung:
            self._threads, self._hung = self._new_threads(), False
        for target in sorted(self._log.retuned & self._log.left_playing & set(targets)):
            assert not isinstance(self._backend, Simulator)
            try:
                restore = partial(self._backend.reconfigure, target, BASE_CONFIGURATION)
                await self._in_driver_thread(restore)
            except Exception as error:
                message = f"the oscillators of qubit {target} could not be put back: {error!r}"
                raise ConflictError(message) from error
        self._log.declare_idle(targets)

    async def advance(self, lock_epoch: int, jobs: Sequence[Job]) -> list[JobOutcome]:
        """On the virtual clock: starts `jobs`, then moves on to the next end of any job."""
        self._check_lease(lock_epoch)
        outcomes, _ = self._begin(jobs, self._log.clock_s)
        await self._log.settle()
        self._check_lease(lock_epoch)
        self._work_ahead()
        return outcomes or self._finish_earliest()

    async def play(self, lock_epoch: int, jobs: Sequence[Job]) -> list[JobOutcome]:
        """In real time: plays `jobs` together."""
        self._check_lease(lock_epoch)
        outcomes, playing = self._begin(jobs, self._real_clock_s())
        if not playing:
            return outcomes
        batch = self._background.start(self._play(playing))
        self._batches.add(batch)
        batch.add_done_callback(self._batches.discard)
        return outcomes + await asyncio.shield(batch)

    def _check_lease(self, lock_epoch: int) -> None:
        if lock_epoch < self._lock_epoch:
            raise SupersededError("the lease is from a hardware lock that has been replaced")
        if lock_epoch > self._lock_epoch:
            raise PartLostError("the device has restarted since the lease was given")

    def _new_threads(self) -> ThreadPoolExecutor:
        """A driver that takes one batch at a time also gets the same thread for every call."""
        return ThreadPoolExecutor(
            len(self._host_config.chip.qubits)
            if self._host_config.capabilities.overlapping_jobs
            else 1
        )

    async def _in_driver_thread(self, call: Callable[[], AnswerT], seconds: float = 0.0) -> AnswerT:
        timeout_s = seconds + self._host_config.chip.driver_timeout_seconds
        answer = asyncio.wrap_future(self._threads.submit(call))
        await asyncio.wait([answer], timeout=timeout_s)
        if answer.cancel():
            self._hung = True
            raise TimeoutError(f"it hung, with no answer in {timeout_s:.0f} s")
        return answer.result()

    async def _disconnect(self, driver: Driver) -> None:
        if not self._hung:
            await self._in_driver_thread(driver.close)
        self._threads.shutdown(wait=False)

    def _real_clock_s(self) -> float:
        chip_s, real_s = self._clock_origin
        return chip_s + (time.monotonic() - real_s) / (self._host_config.time_scale or 1.0)

    def _begin(
        self, jobs: Sequence[Job], clock_s: float
    ) -> tuple[list[JobOutcome], list[RunningJob]]:
        """The outcomes of jobs that need no playing, and the others."""
        outcomes, begun = [], []
        for job in jobs:
            if outcome := self._log.recall(job) or self._refusal(job, clock_s):
                outcomes.append(outcome)
            else:
                begun.append(RunningJob(job, clock_s, clock_s + job.seconds))
        if begun:
            self._log.started([each.job for each in begun], clock_s)
        for new in begun:
            if simulator := self._simulator:
                for other in self._playing:
                    new.meet(other, simulator)
                    other.meet(new, simulator)
            self._playing.append(new)
        return outcomes, begun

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

    def _finish_earliest(self) -> list[JobOutcome]:
        end_s = min(each.end_s for each in self._playing)
        ending = [each for each in self._playing if each.end_s == end_s]
        ending.sort(key=lambda each: target_order(each.job.target))
        return self._finish(ending, end_s)

    async def _play(self, batch: list[RunningJob]) -> list[JobOutcome]:
        await self._log.settle()
        if self._simulator:
            self._work_ahead()
            end_s = max(each.end_s for each in batch)
            await asyncio.sleep(
                (end_s - self._real_clock_s()) * (self._host_config.time_scale or 1.0)
            )
            return self._finish(batch, self._real_clock_s())
        try:
            seconds = sum(each.job.seconds for each in batch)
            played = await self._in_driver_thread(lambda: self._drive(batch), seconds)
        except InstrumentError as error:
            played = {each.job.target: error for each in batch}
        except Exception as error:
            self._playing = [each for each in self._playing if each not in batch]
            self._log.left_playing |= {each.job.target for each in batch}
            reason = f"the driver failed: {type(error).__name__}: {error}"
            return [JobOutcome(e.job.job_id, reason=reason, maybe_playing=True) for e in batch]
        end_s = self._real_clock_s()
        if self._host_config.capabilities.emulated:
            # Or a busy computer would use up an action's chip time.
            end_s = max(each.end_s for each in batch)
            self._clock_origin = end_s, time.monotonic()
        for each in batch:
            await each.receive(played.get(each.job.target, ()), self._log)
        return self._finish(batch, end_s)

    def _drive(self, batch: list[RunningJob]) -> Mapping[str, Readings | InstrumentError]:
        assert not isinstance(self._backend, Simulator)
        programs, failures = {}, {}
        for target, work in ((each.job.target, each.job.work) for each in batch):
            if not isinstance(work, Reconfigure):
                programs[target] = work
                continue
            try:
                self._backend.reconfigure(target, work.configuration)
            except InstrumentError as error:
                failures[target] = error
        return (
            run_within_limits(self._backend, programs, self._host_config.chip.max_amplitude)
            | failures
        )

    def _finish(self, batch: list[RunningJob], end_s: float) -> list[JobOutcome]:
        ended, outcomes = [], []
        for each in batch:
            self._playing.remove(each)
            if self._simulator:
                each.simulate(self._simulator, self._log)
            job, data = each.job, each.data
            assert data
            record = JobRecord(
                target=job.target,
                outline=job.outline,
                start_s=each.start_s,
                end_s=end_s,
                raw_data=data.raw_data,
                error=data.error,
                history_index=int(data.memory.history.get("jobs", 0)),
            )
            mux = self._host_config.chip.qubits[job.target].mux
            meters.HARDWARE_SECONDS.record(record.seconds, mux=mux)
            ended.append((job.job_id, record, data.memory))
            outcomes.append(JobOutcome(job.job_id, record, data.readings))
        self._log.ended(ended, end_s)
        return outcomes

    def _work_ahead(self) -> None:
        if self._ahead is None or self._ahead.done():
            self._ahead = self._background.start(self._simulate_ahead())

    async def _simulate_ahead(self) -> None:
        """Computes the next jobs' data while the workers are fitting the last."""
        while True:
            await asyncio.sleep(_REPLY_FIRST_S)
            due = [each for each in self._playing if each.data is None]
            if not (due and self._simulator):
                return
            min(due, key=lambda each: each.end_s).simulate(self._simulator, self._log)
