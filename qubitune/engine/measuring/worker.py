"""Runs one action's rounds and fits. It holds hardware for a round, and never while it fits.

It keeps nothing: sent the same order again, it replays the recorded rounds and goes on.
"""

import math

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.logs import logger_of
from qubitune.engine.core.runtime import own_incarnation
from qubitune.engine.measuring.hardware_lock import HardwareLock
from qubitune.engine.measuring.jobs import QUARANTINE_ADVICE, Job, cost_and_outline, offer_of
from qubitune.engine.measuring.orders import Delivery, Order, job_id
from qubitune.engine.preflight.playable import ChipOnBackend, UnplayableError
from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import QubituneError
from qubitune.model.session.result import JobRecord, TaskResult
from qubitune.model.statuses import SUCCESS, ExecutionStatus, FailureClass, PlatformStatus
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.task import Finding
from qubitune.tasks.traces.stored import packed

MAX_ROUNDS = 200

_log = logger_of(__name__)


class _CutShortError(Exception):
    """The action ends without the task's own finding."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery


def _platform_result(status: PlatformStatus, reason: str) -> _CutShortError:
    missing = status is PlatformStatus.MISSING_PREREQUISITE
    cause = FailureClass.MISSING_PREREQUISITE if missing else FailureClass.PLATFORM_ERROR
    result = TaskResult(status=status.value, reason=reason, failure_class=cause)
    return _CutShortError(Delivery(ExecutionStatus.COMPLETED, result=result))


class TaskWorker:
    def __init__(self, host_config: HostConfig, lock: HardwareLock) -> None:
        self._host_config, self._lock = host_config, lock
        self._catalog = load_catalog(host_config.task_folders)
        self._raw = RawStore(host_config.storage.raw_data)
        self._on_backend = ChipOnBackend(host_config.chip, host_config.capabilities)
        self._incarnation = own_incarnation()

    async def start(self) -> None:
        self._raw.check()

    async def close(self) -> None:
        pass

    async def ready(self) -> None:
        """Returns once the worker has started."""

    async def run(self, order: Order) -> Delivery:
        jobs: list[JobRecord] = []
        try:
            finding = await self._measure(order, jobs)
            with self._incarnation.fatal_if_unsure():
                delivery = Delivery(ExecutionStatus.COMPLETED, result=self._result(finding))
        except _CutShortError as cut:
            delivery = cut.delivery
        except QubituneError:
            raise
        except (Exception, SystemExit) as error:
            _log.exception("%s raised", order.label)
            reason = f"the task raised {type(error).__name__}: {error}"
            delivery = _platform_result(PlatformStatus.TASK_ERROR, reason).delivery
        result = delivery.result
        if result is None or result.status != SUCCESS:
            _log.info("%s: %s", order.label, result.reason if result else delivery.error)
        return delivery._replace(jobs=tuple(jobs))

    async def _measure(self, order: Order, jobs: list[JobRecord]) -> Finding:
        execution = order.execution
        task = self._catalog.tasks[execution.task_name]
        required = [
            key for key, item in task.spec.inputs_on(execution.qid).items() if item.required
        ]
        if missing := [name for name in required if name not in execution.inputs]:
            reason = f"there is no value of {', '.join(missing)} for this {task.spec.target}"
            raise _platform_result(PlatformStatus.MISSING_PREREQUISITE, reason)
        on_backend = self._on_backend.under(order.flux_range)
        context = on_backend.context_of(execution, order.may_retune, order.output_bounds)
        if execution.reconfigure:
            await self._round(order, Reconfigure(), jobs)
        rounds = task.measure(context)
        try:
            work = next(rounds)
            while True:
                if isinstance(work, Reconfigure) and not task.spec.sets_configuration:
                    reason = "the task reconfigures the hardware without declaring it"
                    raise _platform_result(PlatformStatus.TASK_ERROR, reason)
                work = rounds.send(await self._round(order, work, jobs))
        except StopIteration as end:
            finding: Finding = end.value
            return finding

    async def _round(
        self, order: Order, work: Program | Reconfigure, jobs: list[JobRecord]
    ) -> Readings:
        execution = order.execution
        if isinstance(work, Program):
            work = self._playable(work, order)
        seconds, outline = cost_and_outline(work, self._host_config.capabilities)
        used_s = sum(job.charged_seconds for job in jobs if job.target == execution.qid)
        if not used_s + seconds <= execution.chip_seconds_allowed or len(jobs) >= MAX_ROUNDS:
            reason = (
                f"round {len(jobs) + 1} needs {seconds:.3g} s of chip time after {used_s:.3g} s, "
                f"and the action is allowed {execution.chip_seconds_allowed:.3g} s"
            )
            raise _platform_result(PlatformStatus.OUT_OF_CHIP_TIME, reason)
        job = Job(
            job_id=job_id(execution.operation_id, len(jobs)),
            operation_id=execution.operation_id,
            session_id=order.session_id,
            target=execution.qid,
            work=work,
            seconds=seconds,
            outline=outline,
            expires_at=order.expires_at,
            runner=order.runner,
            remaining_s=order.seconds_left(used_s, seconds),
            campaign_id=order.campaign_id,
            offer=offer_of(work, order.tolerated),
            stage=order.stage(used_s),
        )
        outcome = await self._lock.run(job)
        if (record := outcome.record) is None:
            advice = QUARANTINE_ADVICE * outcome.maybe_playing
            raise _CutShortError(Delivery(outcome.status, error=outcome.reason + advice))
        jobs.append(record)
        if record.missing_configuration:
            raise _platform_result(PlatformStatus.MISSING_PREREQUISITE, record.error or "")
        if record.error:
            raise _platform_result(PlatformStatus.INSTRUMENT_ERROR, record.error)
        return outcome.readings

    def _playable(self, program: Program, order: Order) -> Program:
        try:
            execution, on_backend = order.execution, self._on_backend.under(order.flux_range)
            target, inputs = execution.qid, execution.inputs
            on_backend.check_companions(program, target, inputs)
            program = on_backend.playable(program, target, order.may_retune)
            return on_backend.biased(program, target, inputs)
        except UnplayableError as error:
            raise _platform_result(
                PlatformStatus.TASK_ERROR, f"nothing was played: {error}"
            ) from None

    def _result(self, finding: Finding) -> TaskResult:
        """Nothing that is not finite is recorded, so none can reach a gate or a store."""
        metrics = {"r2": finding.r2, **finding.metrics}
        span = finding.suggested_range
        arrays, notes = packed(finding.traces)
        failed = finding.status != SUCCESS
        return TaskResult(
            status=str(finding.status),
            reason=finding.reason,
            failure_class=FailureClass.MEASUREMENT_FAILURE if failed else None,
            values=finding.measured,
            metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
            reliability=finding.reliability,
            suggested_range=span if span and -math.inf < span[0] < span[1] < math.inf else None,
            traces=self._raw.put(arrays, notes) if arrays else None,
        )
