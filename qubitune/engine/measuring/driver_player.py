"""Plays jobs through a driver, in real time and on threads of its own."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.measuring.job_log import JobLog
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.engine.measuring.player import JobData, RealClock, collect, described, record_ends
from qubitune.hardware.backend import Driver, InstrumentError
from qubitune.hardware.program import Readings, Reconfigure
from qubitune.hardware.splitting import run_within_limits
from qubitune.model.errors import ConflictError
from qubitune.model.task_spec import BASE_CONFIGURATION

AnswerT = TypeVar("AnswerT")


class DriverPlayer:
    def __init__(self, host_config: HostConfig, driver: Driver, log: JobLog) -> None:
        self._chip, self._capabilities = host_config.chip, host_config.capabilities
        self._driver, self._log, self._clock = driver, log, RealClock(log.clock_s)
        self._threads, self._hung = self._new_threads(), False

    @property
    def clock_s(self) -> float:
        return self._clock.read_s()

    async def connect(self) -> None:
        try:
            await self._in_thread(self._driver.connect)
        except Exception as error:
            raise ConflictError(f"the backend could not connect: {error!r}") from error

    async def close(self) -> None:
        if not self._hung:
            await self._in_thread(self._driver.close)
        self._threads.shutdown(wait=False)

    async def play(self, jobs: Sequence[Job], start_s: float, may_wait: bool) -> list[JobOutcome]:
        if not jobs:
            return []
        try:
            played = await self._in_thread(lambda: self._drive(jobs), sum(j.seconds for j in jobs))
        except InstrumentError as error:
            played = {job.target: error for job in jobs}
        except Exception as error:
            self._log.left_playing |= {job.target for job in jobs}
            reason = f"the driver failed: {type(error).__name__}: {error}"
            return [JobOutcome(job.job_id, reason=reason, maybe_playing=True) for job in jobs]
        end_s = self.clock_s
        if self._capabilities.emulated:
            # Or a busy computer would use up an action's chip time.
            self._clock.set(end_s := start_s + max(job.seconds for job in jobs))
        ended = [(job, start_s, await self._data(job, played.get(job.target, ()))) for job in jobs]
        return record_ends(ended, end_s, self._chip, self._log)

    async def finish(self) -> None:
        """Each call of `play` lasts as long as its jobs."""

    async def make_idle(self, targets: Sequence[str]) -> None:
        if self._hung:
            self._threads, self._hung = self._new_threads(), False
        for target in sorted(self._log.retuned & self._log.left_playing & set(targets)):
            try:
                await self._in_thread(partial(self._driver.reconfigure, target, BASE_CONFIGURATION))
            except Exception as error:
                message = f"the oscillators of qubit {target} could not be put back: {error!r}"
                raise ConflictError(message) from error

    def _new_threads(self) -> ThreadPoolExecutor:
        """A driver that takes one batch at a time also gets the same thread for every call."""
        return ThreadPoolExecutor(
            len(self._chip.qubits) if self._capabilities.overlapping_jobs else 1
        )

    async def _in_thread(self, call: Callable[[], AnswerT], seconds: float = 0.0) -> AnswerT:
        timeout_s = seconds + self._chip.driver_timeout_seconds
        answer = asyncio.wrap_future(self._threads.submit(call))
        await asyncio.wait([answer], timeout=timeout_s)
        if answer.cancel():
            self._hung = True
            raise TimeoutError(f"it hung, with no answer in {timeout_s:.0f} s")
        return answer.result()

    def _drive(self, jobs: Sequence[Job]) -> Mapping[str, Readings | InstrumentError]:
        programs, failures = {}, {}
        for job in jobs:
            if not isinstance(job.work, Reconfigure):
                programs[job.target] = job.work
                continue
            try:
                self._driver.reconfigure(job.target, job.work.configuration)
            except InstrumentError as error:
                failures[job.target] = error
        return run_within_limits(self._driver, programs, self._chip.max_amplitude) | failures

    async def _data(self, job: Job, played: Readings | InstrumentError) -> JobData:
        if isinstance(played, InstrumentError):
            return JobData(self._log.memory(job.target), error=described(played))
        # In a thread, so that the next jobs start while the disk is busy.
        with self._log.saving():
            return await asyncio.to_thread(collect, job, lambda *_: played, self._log)
