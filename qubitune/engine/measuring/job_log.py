"""The device's durable memory: which jobs started and ended, and its clock.

A job is recorded before it starts. So one that has a start and no end may or may not have run,
and one that has neither certainly has not.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from qubitune.engine.core.fence import Fence
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.hardware_claim import HardwareClaim
from qubitune.engine.measuring.jobs import ClockReading, Job, JobOutcome
from qubitune.engine.measuring.screening.repeats import REMEMBERED
from qubitune.engine.measuring.screening.screened_driver import Screening
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.program_json import encode
from qubitune.ledger import streams
from qubitune.ledger.raw import RawStore
from qubitune.ledger.restrictions import DeviceRecord, read_device
from qubitune.ledger.store import Append, Ledger
from qubitune.model.errors import QubituneError
from qubitune.model.record import Record
from qubitune.model.session.result import JobRecord
from qubitune.model.task_spec import BASE_CONFIGURATION


class TargetMemory(Record):
    history: dict[str, float] = {}
    configuration: str = BASE_CONFIGURATION


def read_memory(ledger: Ledger, hardware_id: str, target: str) -> tuple[int, TargetMemory]:
    length, record = ledger.last(streams.target_memory_stream(hardware_id, target))
    return length, TargetMemory.model_validate_json(record or "{}")


class JobLog:
    def __init__(self, host_config: HostConfig, claim: HardwareClaim) -> None:
        self._host_config = host_config
        self._ledger = host_config.storage.open()
        self._raw = RawStore(host_config.storage.raw_data)
        self._raw.check()
        length, found = read_device(self._ledger, host_config.hardware_id)
        self._fence = Fence(self._ledger, streams.device_stream(host_config.hardware_id), length)
        self.clock_s, self.claim = found.clock_s, claim
        self._drifting, self._drift_from = (
            found.drifting,
            ClockReading(found.clock_s, found.drift_s),
        )
        claim.take_up(found)
        self._screenings = self._ledger.last(streams.screening_stream(host_config.hardware_id))[0]
        self._playing: dict[str, str] = {}
        """By each target that is played on, the one whose job that is."""
        self._retuned: set[str] = set()
        self._memories: dict[str, tuple[int, TargetMemory]] = {}
        self._stage({})

    async def settle(self) -> None:
        await self._fence.incarnation.settle()

    def close(self) -> None:
        self._ledger.close()

    def drift_s_at(self, clock_s: float) -> float:
        """If drift stays on or off until then."""
        since = self._drift_from
        return since.drift_s + (clock_s - since.clock_s if self._drifting else 0.0)

    def set_drift(self, on: bool, clock_s: float) -> None:
        self._drift_from, self._drifting = ClockReading(clock_s, self.drift_s_at(clock_s)), on
        self.clock_s = max(self.clock_s, clock_s)
        self._stage({})

    def idle_until(self, clock_s: float) -> None:
        """While a job plays, only its end moves the clock."""
        if clock_s > self.clock_s and not self._playing:
            self.clock_s = clock_s
            self._stage({})

    def memory(self, target: str) -> TargetMemory:
        if target not in self._memories:
            length, memory = read_memory(self._ledger, self._host_config.hardware_id, target)
            # A fresh connection may have reset the boxes.
            self._memories[target] = (
                length,
                memory if self._host_config.simulated else TargetMemory(),
            )
        return self._memories[target][1]

    def recall(self, job: Job) -> JobOutcome | None:
        """The outcome of a job that was sent before, which must not be played again."""
        _, text = self._ledger.last(streams.job_stream(job.job_id))
        if text is None:
            return None
        record = JobRecord.model_validate_json(text)
        if record.end_s is None:
            reason = "a hardware job was cut off, and whether it ran is unknown"
            return JobOutcome(job.job_id, reason=reason)
        if record.outline != job.outline:
            reason = "the task no longer asks for the job that was recorded before the restart"
            return JobOutcome(job.job_id, reason=reason)
        try:
            arrays = self._raw.get(record.raw_data)[0] if record.raw_data else {}
        except QubituneError as error:
            return JobOutcome(job.job_id, reason=f"its recorded data is lost: {error}")
        return JobOutcome(job.job_id, record, tuple(arrays.values()))

    def started(self, jobs: Sequence[Job], clock_s: float) -> None:
        self.clock_s = clock_s
        self._playing |= {target: job.target for job in jobs for target in job.held}
        writes = {}
        for job in jobs:
            if job.changes_settings:
                self._retuned.add(job.target)
            record = JobRecord(target=job.target, outline=job.outline, start_s=clock_s)
            writes[streams.job_stream(job.job_id)] = Append(0, [_compact(record)])
        self._stage(writes)

    def saving(self) -> AbstractContextManager[None]:
        """Around `save`: a device that cannot keep its data must stop."""
        return self._fence.incarnation.fatal_if_unsure()

    def save(self, program: Program, readings: Readings) -> str:
        """May be called from any thread."""
        arrays = {f"sweep {index}": array for index, array in enumerate(readings)}
        return self._raw.put(arrays, {"program": encode(program)})

    def ended(self, jobs: Sequence[tuple[str, JobRecord, TargetMemory]], clock_s: float) -> None:
        self.clock_s = max(self.clock_s, clock_s)
        writes, memories, done = {}, {}, {record.target for _, record, _ in jobs}
        self._playing = {t: own for t, own in self._playing.items() if own not in done}
        for job_id, record, memory in jobs:
            self._retuned.discard(record.target)
            writes[streams.job_stream(job_id)] = Append(1, [_compact(record)])
            if memory != self.memory(record.target):
                length = self._memories[record.target][0]
                stream = streams.target_memory_stream(self._host_config.hardware_id, record.target)
                writes[stream] = Append(length, [_compact(memory)])
                memories[record.target] = length + 1, memory
        self._stage(writes)
        self._memories |= memories

    def earlier_screenings(self) -> list[Screening]:
        """The latest, oldest first. An emulator starts afresh in each process."""
        if self._host_config.simulated:
            return []
        stream = streams.screening_stream(self._host_config.hardware_id)
        records = self._ledger.read(stream, max(self._screenings - REMEMBERED, 0))
        return [Screening.model_validate_json(record) for record in records]

    def screened(self, news: Screening) -> None:
        if news.buffers or news.maybe_behind:
            stream = streams.screening_stream(self._host_config.hardware_id)
            self._fence.stage((), {stream: Append(self._screenings, [_compact(news)])})
            self._screenings += 1

    def declare_idle(self, targets: Sequence[str]) -> None:
        self.claim.clear(targets)
        self._playing = {t: own for t, own in self._playing.items() if t not in targets}
        self._retuned -= set(targets)
        self._stage({})

    def _stage(self, writes: dict[str, Append]) -> None:
        playing = () if self._host_config.simulated else {*self._playing, *self.claim.quarantined}
        own = DeviceRecord(
            clock_s=self.clock_s,
            drift_s=self.drift_s_at(self.clock_s),
            drifting=self._drifting,
            playing=tuple(playing),
            retuned=tuple(self._retuned | self.claim.retuned),
            at=now() if playing else None,
        )
        self._fence.stage([_compact(own)], writes)


def _compact(record: Record) -> str:
    return record.model_dump_json(exclude_defaults=True)
