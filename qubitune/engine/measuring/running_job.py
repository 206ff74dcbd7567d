"""A job at the device, and what it leaves behind."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qubitune.engine.measuring.job_log import JobLog, TargetMemory
from qubitune.engine.measuring.jobs import Job
from qubitune.hardware.backend import History, InstrumentError, Overlap, Simulator
from qubitune.hardware.limits import shape_objection
from qubitune.hardware.program import Program, Readings, Reconfigure


class JobData(NamedTuple):
    memory: TargetMemory
    readings: Readings = ()
    raw_data: str | None = None
    error: str | None = None


@dataclass(eq=False)
class RunningJob:
    job: Job
    start_s: float
    end_s: float
    overlaps: list[Overlap] = field(default_factory=list)
    data: JobData | None = None

    def meet(self, other: "RunningJob", simulator: Simulator) -> None:
        """Notes that `other` plays at the same time, which spoils data computed ahead."""
        shared_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        if shared_s > 0 and simulator.disturbs(other.job.target, self.job.target):
            share = shared_s / self.job.seconds
            self.overlaps.append(Overlap(other.job.target, other.job.work, share))
            self.data = None

    def simulate(self, simulator: Simulator, log: JobLog) -> None:
        def compute(program: Program, history: History) -> Readings:
            try:
                return simulator.simulate(self.job.target, program, history, self.overlaps)
            except InstrumentError:
                raise
            except Exception as error:
                raise InstrumentError(f"the simulator cannot play this: {error!r}") from error

        with log.saving():
            self.data = self.data or self._data_of(compute, log)

    async def receive(self, played: Readings | InstrumentError, log: JobLog) -> None:
        if isinstance(played, InstrumentError):
            self.data = JobData(log.memory(self.job.target), error=_described(played))
        else:
            # In a thread, so that the next jobs start while the disk is busy.
            with log.saving():
                self.data = await asyncio.to_thread(self._data_of, lambda *_: played, log)

    def _data_of(self, read: Callable[[Program, History], Readings], log: JobLog) -> JobData:
        work, before = self.job.work, log.memory(self.job.target)
        if isinstance(work, Reconfigure):
            return JobData(TargetMemory(history=before.history, configuration=work.configuration))
        history = dict(before.history)
        readings: Readings = ()
        error = None
        try:
            readings = _checked(work, read(work, history))
        except InstrumentError as failure:
            error = _described(failure)
        memory = TargetMemory(history=history, configuration=before.configuration)
        return JobData(memory, readings, log.save(work, readings) if readings else None, error)


def _described(error: InstrumentError) -> str:
    return str(error) or "the instrument reported an error"


def _checked(program: Program, readings: Readings) -> Readings:
    """Data of the wrong shape would be fitted against the wrong sweep."""
    if why := shape_objection(program, readings):
        raise InstrumentError(why)
    if not all(np.isfinite(array).all() for array in readings):
        raise InstrumentError("the backend returned data that is not finite")
    return tuple(np.asarray(array, dtype=np.complex128) for array in readings)
