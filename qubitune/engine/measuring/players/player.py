"""What the device asks of whatever plays its jobs, a driver or a simulator."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qubitune.engine.core import meters
from qubitune.engine.measuring.job_log import JobLog, TargetMemory
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.engine.measuring.joint import Playing
from qubitune.hardware.backend import DRIFT_S, History, InstrumentError
from qubitune.hardware.limits import shape_objection
from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.model.chip import Chip, is_coupling, keyed, qubits_of
from qubitune.model.session.result import JobRecord


class Player(Protocol):
    @property
    def clock_s(self) -> float:
        """Chip time."""

    async def connect(self) -> None: ...

    async def close(self) -> None: ...

    async def play(
        self, playings: Sequence[Playing], start_s: float, may_wait: bool
    ) -> list[JobOutcome]:
        """Plays jobs whose start is recorded. Returns those that have ended, which on a virtual
        clock are the next to end, and none unless it `may_wait` for them."""

    async def finish(self) -> None:
        """Returns once nothing is playing."""

    async def make_idle(self, targets: Sequence[str]) -> None:
        """Undoes what an interrupted job on these may have left behind."""


class RealClock:
    """Chip time that passes with real time, `time_scale` times as slowly."""

    def __init__(self, start_s: float, time_scale: float = 1.0) -> None:
        self._time_scale = time_scale
        self.set(start_s)

    def set(self, chip_s: float) -> None:
        self._chip_s, self._real_s = chip_s, time.monotonic()

    def read_s(self) -> float:
        return self._chip_s + (time.monotonic() - self._real_s) / self._time_scale


class JobData(NamedTuple):
    """What a job leaves behind."""

    memory: TargetMemory
    readings: Readings = ()
    raw_data: str | None = None
    error: str | None = None


def collect(
    job: Job, read: Callable[[Program, History], Readings], log: JobLog, drift_s: float = 0.0
) -> JobData:
    """Checks and saves what `read` gives."""
    work, before = job.work, log.memory(job.target)
    if isinstance(work, Reconfigure):
        return JobData(TargetMemory(history=before.history, configuration=work.configuration))
    history = dict(before.history)
    for qubit in qubits_of(job.target) if is_coupling(job.target) else ():
        own = log.memory(qubit).history
        history |= keyed(qubit, {name: own[name] for name in own if name != DRIFT_S})
    if drift_s:
        history[DRIFT_S] = drift_s
    readings: Readings = ()
    error = None
    try:
        readings = _checked(work, read(work, history))
    except InstrumentError as failure:
        error = described(failure)
    memory = TargetMemory(history=history, configuration=before.configuration)
    return JobData(memory, readings, log.save(work, readings) if readings else None, error)


def record_ends(
    ended: Sequence[tuple[Playing, float, JobData]], end_s: float, chip: Chip, log: JobLog
) -> list[JobOutcome]:
    """For jobs with their starts and their data."""
    entries, outcomes = [], []
    for playing, start_s, data in ended:
        job, joined = playing.job, len(playing.works) - 1
        # In real time a job also lasts as long as the driver does, which its qubit pays for.
        waited_s = playing.seconds - job.seconds
        record = JobRecord(
            target=job.target,
            outline=job.outline,
            start_s=start_s,
            end_s=end_s,
            raw_data=data.raw_data,
            error=data.error,
            history_index=int(data.memory.history.get("jobs", 0)),
            drift_s=data.memory.history.get(DRIFT_S, 0.0),
            joined=joined,
            own_seconds=max(end_s - start_s - waited_s, job.seconds) if joined else None,
        )
        mux = chip.qubits[qubits_of(job.target)[0]].mux
        meters.HARDWARE_SECONDS.record(record.seconds, mux=mux)
        entries.append((job.job_id, record, data.memory))
        outcomes.append(JobOutcome(job.job_id, record, data.readings))
    log.ended(entries, end_s)
    return outcomes


def described(error: InstrumentError) -> str:
    return str(error) or "the instrument reported an error"


def _checked(program: Program, readings: Readings) -> Readings:
    """Data of the wrong shape would be fitted against the wrong sweep."""
    if why := shape_objection(program, readings):
        raise InstrumentError(why)
    if not all(np.isfinite(array).all() for array in readings):
        raise InstrumentError("the backend returned data that is not finite")
    return tuple(np.asarray(array, dtype=np.complex128) for array in readings)
