"""Evaluation runs. An evaluator can steer a plan or veto a result, and never accept one."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from qubitune.engine.core.evaluator import Evaluator, Judgement
from qubitune.engine.core.runtime import BackgroundTasks
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import Journal
from qubitune.engine.session.vetoes import record_veto
from qubitune.gates.grants.authorise import require_member
from qubitune.model.errors import StaleVersionError
from qubitune.model.grant import Caller, Role
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action
from qubitune.model.session.evaluation import (
    STATISTICAL_EVALUATOR,
    Assessment,
    Evaluation,
    EvaluationRun,
)
from qubitune.model.session.events import ActionVetoed, EvaluationRunChanged
from qubitune.model.statuses import SUCCESS, EvaluationRunStatus, EvaluationStatus

_OPEN = (EvaluationStatus.PENDING, EvaluationStatus.RUNNING)
# A chip's worth of requests at once would all time out in the model's own queue.
_AT_ONCE = 2
_Trigger = Literal["single", "bulk"]


class Evaluations:
    def __init__(
        self, journal: Journal, tasks: Tasks, evaluator: Evaluator | None, raw_data: str
    ) -> None:
        self._journal, self._state = journal, journal.state
        self._tasks, self._raw_data = tasks, raw_data
        self._steering = evaluator if evaluator and not evaluator.shadow else None
        self._shadow = evaluator if evaluator and evaluator.shadow else None
        self.has_evaluator = evaluator is not None
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._background = BackgroundTasks()

    def take_up(self) -> None:
        """Nobody will ask again for a shadow's answers, so its runs go on."""
        for run in list(self._state.evaluation_runs.values()):
            if run.shadow and self._shadow and run.evaluator == self._shadow.name:
                self._set_to_work(run, self._shadow)
            else:
                self._end_early(run, EvaluationRunStatus.INTERRUPTED)

    async def start(
        self, task_ids: Sequence[str], caller: Caller, trigger: _Trigger = "bulk"
    ) -> EvaluationRun:
        require_member(self._state, caller)
        actions, skipped = [], {}
        for task_id in dict.fromkeys(task_ids):
            action = self._state.actions.get(self._state.action_ids_by_task_id.get(task_id, ""))
            if action and action.result:
                actions.append(action)
            else:
                skipped[task_id] = "the session has no completed result with this id"
        run = self._begin(actions, self._steering, trigger, skipped)
        if self._shadow and actions:
            self._begin(actions, self._shadow, trigger, {})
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
        run = self._state.steering_run(action.action_id)
        if run is None or run.status is EvaluationRunStatus.INTERRUPTED:
            run = await self.start([action.execution.task_id], caller, "single")
        run_id = run.run_id
        if worker := self._workers.get(run_id):
            await asyncio.wait([worker])
        evaluations = (await self.get(run_id)).evaluations
        return next(each for each in evaluations if each.action_id == action.action_id)

    async def before_commit(self, actions: Sequence[Action], caller: Caller) -> dict[str, str]:
        """Lets a steering evaluator have its say, also on results that it was never shown.

        Returns, by action, why it had none. An operator's measurement by hand needs none.
        """
        by_hand = caller.role is Role.OPERATOR and not any(a.plan_run_id for a in actions)
        due = {} if by_hand else {a.action_id: a for a in actions if a.result and not a.veto}
        judge = self._steering or self._shadow
        if judge is None:
            return {}
        for action_id, action in due.items():
            statuses = {each.status for each in self._evaluations_by(judge, action_id)}
            if statuses.isdisjoint((*_OPEN, EvaluationStatus.COMPLETED)):
                self._begin([action], judge, "single", {})
        if judge.shadow:
            return {}
        await self._wait_for(actions)
        said = {action_id: self._evaluations_by(judge, action_id) for action_id in due}
        return {
            action_id: f"was not judged by {judge.name}: {evaluations[-1].error}"
            for action_id, evaluations in said.items()
            if not any(each.assessment for each in evaluations)
        }

    async def pending(self, wait_s: float = 0) -> int:
        """How many runs have not ended, after waiting up to `wait_s` for all to end."""
        if self._workers:
            await asyncio.wait(self._workers.values(), timeout=wait_s)
        return len(self._workers)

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

    def _begin(
        self,
        actions: Sequence[Action],
        evaluator: Evaluator | None,
        trigger: _Trigger,
        skipped: dict[str, str],
    ) -> EvaluationRun:
        run_id = f"{self._state.terms.session_id}.e{len(self._state.evaluation_runs) + 1}"
        evaluations = tuple(
            Evaluation(
                evaluation_id=f"{run_id}.{number}",
                action_id=action.action_id,
                task_id=action.execution.task_id,
                status=EvaluationStatus.PENDING if evaluator else EvaluationStatus.COMPLETED,
                assessment=None if evaluator else _own_diagnosis(action),
            )
            for number, action in enumerate(actions, 1)
            if action.execution
        )
        run = EvaluationRun(
            run_id=run_id,
            trigger=trigger,
            evaluator=evaluator.name if evaluator else STATISTICAL_EVALUATOR,
            shadow=evaluator is not None and evaluator.shadow,
            status=_run_status(evaluations),
            evaluations=evaluations,
            skipped=skipped,
        )
        self._journal.record(EvaluationRunChanged(run=run))
        if evaluator:
            self._set_to_work(run, evaluator)
        return run

    def _set_to_work(self, run: EvaluationRun, evaluator: Evaluator) -> None:
        if run.status is EvaluationRunStatus.RUNNING:
            worker = self._workers[run.run_id] = self._background.start(self._work(run, evaluator))
            worker.add_done_callback(lambda _: self._workers.pop(run.run_id, None))

    async def _wait_for(self, actions: Sequence[Action]) -> None:
        state = self._state
        runs = [state.runs[action.plan_run_id] for action in actions if action.plan_run_id]
        campaigns = [state.campaigns[run.campaign_id] for run in runs]
        statuses = [campaign.status for campaign in campaigns]
        while workers := [
            self._workers[run.run_id]
            for action in actions
            for run in state.evaluation_runs_of(action.action_id)
            if run.run_id in self._workers
        ]:
            await asyncio.wait(workers)
        if statuses != [campaign.status for campaign in campaigns]:
            raise StaleVersionError("the campaign was paused or cancelled during the evaluation")

    def _evaluations_by(self, evaluator: Evaluator, action_id: str) -> list[Evaluation]:
        return [
            each
            for run in self._state.evaluation_runs_of(action_id)
            if (run.evaluator, run.shadow) == (evaluator.name, evaluator.shadow)
            for each in run.evaluations
            if each.action_id == action_id
        ]

    async def _work(self, run: EvaluationRun, evaluator: Evaluator) -> None:
        for index, evaluation in enumerate(run.evaluations):
            if evaluation.status in _OPEN:
                action = self._state.actions[evaluation.action_id]
                async with self._slots:
                    self._update(run.run_id, index, status=EvaluationStatus.RUNNING)
                    judgement = await self._assess(evaluator, action)
                self._conclude(run, index, action, judgement)

    async def _assess(self, evaluator: Evaluator, action: Action) -> Judgement:
        assert action.execution and action.result
        knowledge = self._tasks[action.execution.task_name].knowledge
        statuses = (SUCCESS, *knowledge.failures)
        if action.result.status not in statuses:
            return Judgement()  # The platform failed, and there is no figure to judge.
        try:
            async with asyncio.timeout(evaluator.timeout_seconds):
                judgement = await evaluator.assess(action, knowledge, self._raw_data)
        except TimeoutError:
            return Judgement(error="it timed out")
        except Exception as error:
            return Judgement(error=str(error) or type(error).__name__)
        if (said := judgement.assessment) and said.status not in statuses:
            why = f"{knowledge.name} has no status '{said.status}'"
            return Judgement(error=why, exchange=judgement.exchange)
        return judgement

    def _conclude(
        self, run: EvaluationRun, index: int, action: Action, judgement: Judgement
    ) -> None:
        said, error, exchange = judgement
        if error:
            failed = EvaluationStatus.FAILED
            return self._update(run.run_id, index, status=failed, error=error, exchange=exchange)
        veto = None
        # Also with no accepted candidate, since a later grant may gate the result more loosely.
        passed = action.result is not None and action.result.status == SUCCESS
        if passed and said and said.status != SUCCESS and not run.shadow:
            reason = f"{said.status}: {said.reason}"
            veto = ActionVetoed(
                action_id=action.action_id, by=run.evaluator, at=now(), reason=reason
            )
        return self._update(
            run.run_id,
            index,
            veto,
            status=EvaluationStatus.COMPLETED,
            assessment=said or _own_diagnosis(action),
            abstained=said is None,
            exchange=exchange,
        )

    def _update(
        self, run_id: str, index: int, veto: ActionVetoed | None = None, /, **changes: object
    ) -> None:
        run = self._state.evaluation_runs[run_id]
        evaluations = list(run.evaluations)
        evaluations[index] = evaluations[index].model_copy(update=changes)
        update = {"evaluations": tuple(evaluations), "status": _run_status(evaluations)}
        changed = EvaluationRunChanged(run=run.model_copy(update=update))
        if veto:
            record_veto(self._journal, veto, changed)
        else:
            self._journal.record(changed)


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
