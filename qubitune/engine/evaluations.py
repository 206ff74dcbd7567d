"""Evaluation runs. An evaluator can steer a plan or veto a result, and never accept one."""

import asyncio
from collections.abc import Sequence
from typing import Literal, Protocol

from qubitune.engine.journal import Journal
from qubitune.engine.runtime import Background
from qubitune.engine.site import now
from qubitune.gates.authorise import require_member
from qubitune.model.action import Action
from qubitune.model.evaluation import Assessment, Evaluation, EvaluationRun
from qubitune.model.events import ActionVetoed, EvaluationRunChanged, Event
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Knowledge, Tasks
from qubitune.model.statuses import SUCCESS, EvaluationRunStatus, EvaluationStatus

STATISTICAL_EVALUATOR = "statistical"
_OPEN = (EvaluationStatus.PENDING, EvaluationStatus.RUNNING)


class Evaluator(Protocol):
    """A judge beside the built-in one, which reports the task's own diagnosis."""

    name: str
    timeout_seconds: float

    async def assess(self, action: Action, knowledge: Knowledge) -> Assessment: ...


class Evaluations:
    def __init__(self, journal: Journal, tasks: Tasks, evaluator: Evaluator | None) -> None:
        self._journal, self._state = journal, journal.state
        self._tasks, self._evaluator = tasks, evaluator
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._background = Background()

    async def start(
        self, task_ids: Sequence[str], caller: Caller, trigger: Literal["single", "bulk"] = "bulk"
    ) -> EvaluationRun:
        require_member(self._state, caller)
        run_id = f"{self._state.charter.session_id}.e{len(self._state.evaluation_runs) + 1}"
        evaluations: list[Evaluation] = []
        skipped = {}
        for task_id in dict.fromkeys(task_ids):
            action = self._state.actions.get(self._state.action_ids_by_task_id.get(task_id, ""))
            if action is None or action.result is None:
                skipped[task_id] = "the session has no completed result with this id"
                continue
            evaluations.append(
                Evaluation(
                    evaluation_id=f"{run_id}.{len(evaluations) + 1}",
                    action_id=action.action_id,
                    task_id=task_id,
                    status=EvaluationStatus.PENDING
                    if self._evaluator
                    else EvaluationStatus.COMPLETED,
                    assessment=None if self._evaluator else _own_diagnosis(action),
                )
            )
        run = EvaluationRun(
            run_id=run_id,
            trigger=trigger,
            evaluator=self._evaluator.name if self._evaluator else STATISTICAL_EVALUATOR,
            status=_run_status(evaluations),
            evaluations=tuple(evaluations),
            skipped=skipped,
        )
        self._journal.record(EvaluationRunChanged(run=run))
        if self._evaluator and evaluations:
            self._workers[run_id] = self._background.start(self._work(run_id, self._evaluator))
        return run

    async def get(self, run_id: str) -> EvaluationRun:
        return self._state.evaluation_run(run_id)

    async def cancel(self, run_id: str, caller: Caller) -> EvaluationRun:
        require_member(self._state, caller)
        self._end_early(await self.get(run_id), EvaluationRunStatus.CANCELLED)
        return await self.get(run_id)

    async def of(self, action: Action, caller: Caller) -> Evaluation:
        """The action's evaluation, once it has ended. A step that is sent again reuses it."""
        assert action.execution
        run_id = self._state.evaluation_run_ids_by_action.get(action.action_id)
        if run_id is None or (await self.get(run_id)).status is EvaluationRunStatus.INTERRUPTED:
            run_id = (await self.start([action.execution.task_id], caller, "single")).run_id
        if worker := self._workers.get(run_id):
            await asyncio.wait([worker])
        evaluations = (await self.get(run_id)).evaluations
        return next(each for each in evaluations if each.action_id == action.action_id)

    def end_all(self, status: EvaluationRunStatus) -> None:
        for run in list(self._state.evaluation_runs.values()):
            self._end_early(run, status)

    async def close(self) -> None:
        await self._background.cancel()

    def _end_early(self, run: EvaluationRun, status: EvaluationRunStatus) -> None:
        if run.status is not EvaluationRunStatus.RUNNING:
            return
        if worker := self._workers.pop(run.run_id, None):
            worker.cancel()
        ended = {"status": EvaluationStatus(status.value), "error": "it did not finish"}
        evaluations = tuple(
            each.model_copy(update=ended) if each.status in _OPEN else each
            for each in run.evaluations
        )
        changed = run.model_copy(update={"status": status, "evaluations": evaluations})
        self._journal.record(EvaluationRunChanged(run=changed))

    async def _work(self, run_id: str, evaluator: Evaluator) -> None:
        for index, evaluation in enumerate(self._state.evaluation_runs[run_id].evaluations):
            self._update(run_id, index, status=EvaluationStatus.RUNNING)
            action = self._state.actions[evaluation.action_id]
            try:
                async with asyncio.timeout(evaluator.timeout_seconds):
                    assessment = await self._assess(evaluator, action)
            except Exception as error:
                why = "it timed out" if isinstance(error, TimeoutError) else str(error)
                self._update(run_id, index, status=EvaluationStatus.FAILED, error=why)
                continue
            vetoes = []
            if assessment.status != SUCCESS and any(c.accepted for c in action.candidates):
                reason = f"{assessment.status}: {assessment.reason}"
                vetoes.append(
                    ActionVetoed(
                        action_id=action.action_id, by=evaluator.name, at=now(), reason=reason
                    )
                )
            self._update(
                run_id, index, *vetoes, status=EvaluationStatus.COMPLETED, assessment=assessment
            )
        del self._workers[run_id]

    async def _assess(self, evaluator: Evaluator, action: Action) -> Assessment:
        assert action.execution and action.result
        knowledge = self._tasks[action.execution.task_name].knowledge
        statuses = (SUCCESS, *knowledge.failures)
        if action.result.status not in statuses:
            return _own_diagnosis(action)  # The platform failed, and there is no figure to judge.
        assessment = await evaluator.assess(action, knowledge)
        if assessment.status not in statuses:
            raise ValueError(f"{knowledge.name} has no status '{assessment.status}'")
        return assessment

    def _update(self, run_id: str, index: int, *beside: Event, **changes: object) -> None:
        run = self._state.evaluation_runs[run_id]
        evaluations = list(run.evaluations)
        evaluations[index] = evaluations[index].model_copy(update=changes)
        update = {"evaluations": tuple(evaluations), "status": _run_status(evaluations)}
        self._journal.record(EvaluationRunChanged(run=run.model_copy(update=update)), *beside)


def _run_status(evaluations: Sequence[Evaluation]) -> EvaluationRunStatus:
    is_open = any(each.status in _OPEN for each in evaluations)
    return EvaluationRunStatus.RUNNING if is_open else EvaluationRunStatus.COMPLETED


def _own_diagnosis(action: Action) -> Assessment:
    assert action.result
    return Assessment(
        status=action.result.status,
        fit_reliability=action.result.reliability,
        suggested_range=action.result.suggested_range,
        reason=action.result.reason,
    )
