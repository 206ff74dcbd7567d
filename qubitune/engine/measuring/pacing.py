"""When waiting jobs go to the device: in real time, or in steps of a simulator's virtual clock."""

from collections.abc import Awaitable, Callable
from itertools import chain
from typing import Protocol

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks
from qubitune.engine.measuring.batch_window import BatchWindow
from qubitune.engine.measuring.job_queue import JobQueue
from qubitune.engine.measuring.jobs import Job

PlayJobs = Callable[[list[Job]], Awaitable[None]]
"""Sends leased jobs to the device, and ends the leases of those that come back."""


class Pacing(Protocol):
    def pump(self) -> None:
        """Starts what can start, after anything has changed."""


def pacing_for(
    host_config: HostConfig, queue: JobQueue, play: PlayJobs, background: BackgroundTasks
) -> Pacing:
    if host_config.virtual_clock:
        return _VirtualClock(queue, play, background)
    return _RealTime(queue, play, background, host_config.capabilities.overlapping_jobs)


class _RealTime:
    def __init__(
        self, queue: JobQueue, play: PlayJobs, background: BackgroundTasks, overlapping: bool
    ) -> None:
        self._queue, self._play, self._background = queue, play, background
        self._overlapping = overlapping
        self._window = BatchWindow(background, self.pump)

    def pump(self) -> None:
        queue = self._queue
        queue.admit_arrivals()
        is_busy = queue.draining or (not queue.may_join if self._overlapping else queue.leased)
        if self._window.goes_on(
            not is_busy and bool(queue.runners.thinking) and queue.has_waiting_jobs
        ):
            return
        if groups := queue.lease():
            for batch in groups if self._overlapping else [list(chain(*groups))]:
                self._background.start(self._play_batch(batch))

    async def _play_batch(self, jobs: list[Job]) -> None:
        with self._window.timing():
            await self._play(jobs)
        self.pump()


class _VirtualClock:
    """Leases only when every runner has asked, so arrival order cannot change a schedule."""

    def __init__(self, queue: JobQueue, play: PlayJobs, background: BackgroundTasks) -> None:
        self._queue, self._play, self._background = queue, play, background
        self._ticking = False

    def pump(self) -> None:
        if not self._ticking and self._may_tick:
            self._ticking = True
            self._background.start(self._tick())

    @property
    def _may_tick(self) -> bool:
        return self._queue.draining or not self._queue.runners.thinking

    async def _tick(self) -> None:
        try:
            while self._may_tick:
                if self._queue.admit_arrivals():
                    continue  # That may have answered a job at once.
                jobs = list(chain(*self._queue.lease()))
                if not self._queue.leased:
                    break
                await self._play(jobs)
        finally:
            self._ticking = False
