"""Plays jobs through a driver, in real time and on threads of its own."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.measuring.job_log import JobLog
from qubitune.engine.measuring.jobs import Job, JobOutcome
from qubitune.engine.measuring.joint import Playing
from qubitune.engine.measuring.players.driver_threads import DriverThreads
from qubitune.engine.measuring.players.player import (
    JobData,
    RealClock,
    collect,
    described,
    record_ends,
)
from qubitune.engine.measuring.screening.screened_driver import ScreenedDriver
from qubitune.hardware.backend import BiasingDriver, Driver, InstrumentError, named
from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.hardware.splitting import run_within_limits
from qubitune.model.chip import qubits_of
from qubitune.model.errors import ConflictError
from qubitune.model.task_spec import BASE_CONFIGURATION


class DriverPlayer:
    def __init__(self, host_config: HostConfig, driver: Driver, log: JobLog) -> None:
        self._chip, self._capabilities = host_config.chip, host_config.capabilities
        self._driver, self._log, self._clock = driver, log, RealClock(log.clock_s)
        # A driver that takes one batch at a time also gets the same thread for every call.
        count = len(self._chip.qubits) if self._capabilities.overlapping_jobs else 1
        self._threads = DriverThreads(count, self._chip.driver_timeout_seconds)
        self._screened = ScreenedDriver(driver, self._chip.targets, log.earlier_screenings())
        self._is_connected = False

    @property
    def clock_s(self) -> float:
        return self._clock.read_s()

    async def connect(self) -> None:
        try:
            await self._threads.call(self._driver.connect)
        except Exception as error:
            raise ConflictError(f"the backend could not connect: {named(error)}") from error
        self._is_connected = True
        if self._log.claim.retuned:
            # At once, since a quarantine may last for days and the lab's own scripts do not see it.
            with suppress(Exception):  # Clearing the quarantine tries again, and says why not.
                await self._threads.call(self._restore_biases)

    async def close(self) -> None:
        with closing(self._threads):
            if self._is_connected and not self._threads.hung:
                await self._threads.call(self._driver.close)

    async def play(
        self, playings: Sequence[Playing], start_s: float, may_wait: bool
    ) -> list[JobOutcome]:
        if not (jobs := [each.job for each in playings]):
            return []
        self._log.claim.begin(jobs)
        try:
            seconds = sum(each.seconds for each in playings) * (
                2 if self._screened.maybe_behind else 1
            )
            played = await self._threads.call(lambda: self._drive(playings), seconds)
        except InstrumentError as error:
            played = {job.target: error for job in jobs}
        except Exception as error:
            reason = f"the driver failed: {named(error)}"
            self._log.claim.end(jobs, quarantined={t: reason for job in jobs for t in job.held})
            return [JobOutcome(job.job_id, reason=reason, maybe_playing=True) for job in jobs]
        self._log.claim.end(jobs, quarantined={})
        end_s = self.clock_s
        if self._capabilities.emulated:
            # Or a busy computer would use up an action's chip time.
            self._clock.set(end_s := start_s + max(each.seconds for each in playings))
        ended = [(p, start_s, await self._data(p.job, _own_part(p.job, played))) for p in playings]
        self._log.screened(self._screened.news())
        return record_ends(ended, end_s, self._chip, self._log)

    async def finish(self) -> None:
        """Each call of `play` lasts as long as its jobs."""

    async def make_idle(self, targets: Sequence[str]) -> None:
        self._threads.replace_if_hung()
        retuned = self._log.claim.retuned & set(targets)
        for target in sorted({qubit for each in retuned for qubit in qubits_of(each)}):
            try:
                await self._threads.call(self._restore_biases)
                await self._threads.call(
                    partial(self._driver.reconfigure, target, BASE_CONFIGURATION)
                )
            except Exception as error:
                message = (
                    f"the oscillators or biases of qubit {target} could not be put back: {error!r}"
                )
                raise ConflictError(message) from error

    def _drive(self, playings: Sequence[Playing]) -> Mapping[str, Readings | InstrumentError]:
        programs: dict[str, Program] = {}
        failures = {}
        for job, works, _ in playings:
            if not isinstance(job.work, Reconfigure):
                programs |= {t: work for t in job.held if isinstance(work := works.get(t), Program)}
                continue
            try:
                for qubit in qubits_of(job.target):
                    self._driver.reconfigure(qubit, job.work.configuration)
            except InstrumentError as error:
                failures[job.target] = error
        try:
            return run_within_limits(self._screened, programs, self._chip.max_amplitude) | failures
        finally:
            if any(program.flux_lines for program in programs.values()):
                self._restore_biases()

    def _restore_biases(self) -> None:
        if not isinstance(self._driver, BiasingDriver):
            return
        try:
            self._driver.restore_biases()
        except InstrumentError as error:
            # No longer one that promises idle hardware, so the qubits are quarantined.
            raise RuntimeError(f"the flux biases could not be put back: {error}") from error

    async def _data(self, job: Job, played: Readings | InstrumentError) -> JobData:
        if isinstance(played, InstrumentError):
            return JobData(self._log.memory(job.target), error=described(played))
        # In a thread, so that the next jobs start while the disk is busy.
        with self._log.saving():
            return await asyncio.to_thread(collect, job, lambda *_: played, self._log)


def _own_part(
    job: Job, played: Mapping[str, Readings | InstrumentError]
) -> Readings | InstrumentError:
    """Without the shots that it has no use for. A companion that stayed silent fails it."""
    own = played.get(job.target, ())
    if isinstance(own, InstrumentError) or not isinstance(job.work, Program):
        return own
    for qubit in job.beside:
        if isinstance(error := played.get(qubit), InstrumentError):
            return InstrumentError(f"on qubit {qubit} beside it, {described(error)}")
    return tuple(each[..., : job.work.shots] for each in own) if job.work.single_shot else own
