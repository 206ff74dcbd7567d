"""Plays jobs on a simulator: on its virtual clock, or for a multiple of their chip time."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import BackgroundTasks
from qubitune.engine.measuring.job_log import JobLog
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.engine.measuring.joint import Playing
from qubitune.engine.measuring.players.player import JobData, RealClock, collect, record_ends
from qubitune.hardware.backend import History, InstrumentError, Overlap, Simulator
from qubitune.hardware.program import Program, Readings
from qubitune.model.chip import target_order

# Time for a reply to leave, or a call to arrive, between two simulations.
_REPLY_FIRST_S = 0.001
# A job's shots may take megabytes, and hundreds of jobs play at once on a large chip. So only so
# many are computed ahead, or end before their qubits have asked again.
_MOST_HELD = 64


@dataclass(eq=False)
class _RunningJob:
    playing: Playing
    start_s: float
    end_s: float
    drift_s: float
    overlaps: list[Overlap] = field(default_factory=list)
    data: JobData | None = None

    @property
    def job(self) -> Job:
        return self.playing.job


class SimulatorPlayer:
    def __init__(self, host_config: HostConfig, simulator: Simulator, log: JobLog) -> None:
        self._chip, self._simulator, self._log = host_config.chip, simulator, log
        self._time_scale = 0.0 if host_config.virtual_clock else host_config.time_scale or 1.0
        self._real_clock = RealClock(log.clock_s, self._time_scale)
        self._running: list[_RunningJob] = []
        self._background = BackgroundTasks()
        self._ahead: asyncio.Task[None] | None = None

    @property
    def clock_s(self) -> float:
        return self._real_clock.read_s() if self._time_scale else self._log.clock_s

    async def connect(self) -> None:
        """There is nothing to connect to."""

    async def close(self) -> None:
        await self._background.cancel()

    async def play(
        self, playings: Sequence[Playing], start_s: float, may_wait: bool
    ) -> list[JobOutcome]:
        batch = [self._begun(each, start_s) for each in playings]
        for new in batch:
            for other in self._running:
                if other.playing.works is not new.playing.works:
                    self._meet(new, other)
                    self._meet(other, new)
            self._running.append(new)
        if self._ahead is None or self._ahead.done():
            self._ahead = self._background.start(self._simulate_ahead())
        if not self._time_scale:
            return self._end_earliest() if may_wait else []
        if not batch:
            return []
        end_s = max(each.end_s for each in batch)
        await asyncio.sleep((end_s - self.clock_s) * self._time_scale)
        # Not by the clock, or a busy computer would use up an action's chip time.
        return self._end(batch, end_s)

    async def finish(self) -> None:
        while self._running:
            self._end_earliest()

    async def make_idle(self, targets: Sequence[str]) -> None:
        """A simulator's jobs end with its process."""

    def _begun(self, playing: Playing, start_s: float) -> _RunningJob:
        aligned = [
            Overlap(other, playing.works[other], 1.0, is_aligned=True)
            for other in playing.others
            if self._simulator.disturbs(other, playing.job.target)
        ]
        drift_s = self._log.drift_s_at(start_s + playing.seconds / 2)
        return _RunningJob(playing, start_s, start_s + playing.seconds, drift_s, aligned)

    def _meet(self, own: _RunningJob, other: _RunningJob) -> None:
        """Notes that `other` plays at the same time, which spoils data computed ahead."""
        shared_s = min(own.end_s, other.end_s) - max(own.start_s, other.start_s)
        for target in (other.job.target, *other.job.beside) if shared_s > 0 else ():
            if self._simulator.disturbs(target, own.job.target):
                share = shared_s / own.playing.seconds
                own.overlaps.append(Overlap(target, other.playing.works[target], share))
                own.data = None

    def _end_earliest(self) -> list[JobOutcome]:
        end_s = min(each.end_s for each in self._running)
        ending = [each for each in self._running if each.end_s == end_s]
        # The jobs of a program were started next to each other, and end together.
        last = ending[:_MOST_HELD][-1].playing.works
        ending[_MOST_HELD:] = [each for each in ending[_MOST_HELD:] if each.playing.works is last]
        return self._end(sorted(ending, key=lambda each: target_order(each.job.target)), end_s)

    def _end(self, batch: list[_RunningJob], end_s: float) -> list[JobOutcome]:
        self._running = [each for each in self._running if each not in batch]
        ended = [(each.playing, each.start_s, self._data(each)) for each in batch]
        return record_ends(ended, end_s, self._chip, self._log)

    def _data(self, running: _RunningJob) -> JobData:
        def compute(program: Program, history: History) -> Readings:
            try:
                target = running.job.target
                played = running.playing.works[target]
                assert isinstance(played, Program)
                # The shots beyond its own would be dropped.
                program = replace(played, shots=program.shots) if played is not program else program
                return self._simulator.simulate(target, program, history, running.overlaps)
            except InstrumentError:
                raise
            except (Exception, SystemExit) as error:
                raise InstrumentError(f"the simulator cannot play this: {error!r}") from error

        with self._log.saving():
            running.data = running.data or collect(running.job, compute, self._log, running.drift_s)
        return running.data

    async def _simulate_ahead(self) -> None:
        """Computes the next jobs' data while the workers are fitting the last."""
        while True:
            await asyncio.sleep(_REPLY_FIRST_S)
            due = [each for each in self._running if each.data is None]
            if not due or len(self._running) - len(due) >= _MOST_HELD:
                return
            self._data(min(due, key=lambda each: each.end_s))
