"""Tasks, what they measured, and its evaluation."""

import asyncio
from collections import Counter
from typing import Annotated, Self

from fastapi import APIRouter, Query, Response

from qubitune.api.figures.figure import Figure
from qubitune.api.figures.results import figure_of
from qubitune.api.rest.qdash.replies import ExecutionReply
from qubitune.api.rest.routes.common import MAX_POSITION, Paged, Served, Who
from qubitune.api.traces import result_data
from qubitune.api.wire.bodies import EvaluationRequest, Page
from qubitune.engine.records.commit_lookup import session_of
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import NotFoundError, suggest
from qubitune.model.knowledge import Knowledge, TaskInfo
from qubitune.model.record import Record
from qubitune.model.session.action import Action
from qubitune.model.session.evaluation import Evaluation, EvaluationRun
from qubitune.model.statuses import EvaluationRunStatus, EvaluationStatus

router = APIRouter(tags=["results"])
_MAX_READINGS = 100_000
_Index = Annotated[int, Query(ge=0, le=MAX_POSITION)]


class RunSummary(Record):
    run_id: str
    evaluator: str
    status: EvaluationRunStatus
    total: int
    completed_count: int
    failed_count: int
    pending_count: int


class EvaluationRunReply(Record):
    run: RunSummary
    task_ids: list[str]
    skipped: dict[str, str]
    evaluations: tuple[Evaluation, ...]

    @classmethod
    def of(cls, run: EvaluationRun) -> Self:
        counts = Counter(each.status for each in run.evaluations)
        summary = RunSummary(
            run_id=run.run_id,
            evaluator=run.evaluator,
            status=run.status,
            total=len(run.evaluations),
            completed_count=counts[EvaluationStatus.COMPLETED],
            failed_count=counts[EvaluationStatus.FAILED],
            pending_count=counts[EvaluationStatus.PENDING] + counts[EvaluationStatus.RUNNING],
        )
        task_ids = [each.task_id for each in run.evaluations]
        return cls(run=summary, task_ids=task_ids, skipped=run.skipped, evaluations=run.evaluations)


@router.get("/tasks")
async def list_tasks(service: Served, page: Paged) -> Page[TaskInfo]:
    return page.of(service.host.tasks.values(), lambda task: task)


@router.get("/tasks/{name}")
async def read_task(name: str, service: Served) -> TaskInfo:
    if name not in service.host.tasks:
        raise NotFoundError(f"no task '{name}'; {suggest(name, service.host.tasks)}")
    return service.host.tasks[name]


@router.get("/tasks/{name}/knowledge")
async def read_knowledge(name: str, service: Served) -> Knowledge:
    return (await read_task(name, service)).knowledge


@router.get("/executions/{execution_id}")
async def read_execution(execution_id: str, service: Served, caller: Who) -> ExecutionReply:
    action = await service.directory.execution(execution_id, caller)
    return ExecutionReply.of(service.host_config.chip.id, action)


@router.get("/task-results/{task_id}")
async def read_result(task_id: str, service: Served, caller: Who) -> Action:
    """The whole record: inputs, hardware jobs, result and candidates."""
    return await service.directory.task(task_id, caller)


@router.get("/task-results/{task_id}/traces")
async def list_traces(
    task_id: str, service: Served, caller: Who, page: Paged
) -> Page[result_data.TraceData]:
    action = await service.directory.task(task_id, caller)
    traces = await asyncio.to_thread(result_data.traces_of, _raw(service), action)
    return page.of(traces, lambda trace: trace)


@router.get(
    "/task-results/{task_id}/figure",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
async def read_figure(task_id: str, service: Served, caller: Who) -> Response:
    figure = await read_figure_data(task_id, service, caller)
    return Response(await asyncio.to_thread(figure.png), media_type="image/png")


@router.get("/task-results/{task_id}/figure-data")
async def read_figure_data(task_id: str, service: Served, caller: Who) -> Figure:
    """The figure's panels as numbers, in the units of their axes."""
    action, simulated = await service.directory.task(task_id, caller), service.host_config.simulated
    return await asyncio.to_thread(figure_of, _raw(service), action, simulated)


@router.get("/task-results/{task_id}/readings")
async def read_readings(
    task_id: str,
    service: Served,
    caller: Who,
    job: _Index = 0,
    sweep: _Index = 0,
    start: _Index = 0,
    limit: Annotated[int, Query(ge=1, le=_MAX_READINGS)] = _MAX_READINGS,
) -> result_data.RawReadings:
    action = await service.directory.task(task_id, caller)
    read = result_data.readings_of
    return await asyncio.to_thread(read, _raw(service), action, job, sweep, start, limit)


@router.post("/evaluations/runs", status_code=201)
async def evaluate(body: EvaluationRequest, service: Served, caller: Who) -> EvaluationRunReply:
    service.require_chip(body.chip_id)
    return EvaluationRunReply.of(await service.evaluate(body.task_ids, body.trigger, caller))


@router.get("/evaluations/runs/{run_id}")
async def read_evaluation_run(run_id: str, service: Served, caller: Who) -> EvaluationRunReply:
    state = service.sessions.read(session_of(run_id), caller)
    return EvaluationRunReply.of(state.evaluation_run(run_id))


@router.post("/evaluations/runs/{run_id}/cancel")
async def cancel_evaluation_run(run_id: str, service: Served, caller: Who) -> EvaluationRunReply:
    async with service.sessions.acting(session_of(run_id), caller) as session:
        return EvaluationRunReply.of(await session.evaluations.cancel(run_id, caller))


def _raw(service: Served) -> RawStore:
    return RawStore(service.host_config.storage.raw_data)
