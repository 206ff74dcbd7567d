"""Takes one qubit through its plans. It decides nothing that the session does not check again."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from qubitune.engine.core.logs import logger_of
from qubitune.engine.core.runtime import PartLostError, SupersededError, retry_briefly
from qubitune.engine.runner.session_port import (
    RunBrief,
    SessionPort,
    StepReport,
    StepRequest,
    TargetBrief,
)
from qubitune.engine.runner.step import step_outcome
from qubitune.graph.evaluation_planner import EvaluationPlanner
from qubitune.graph.plan_machine import PlanMachine, stopped
from qubitune.graph.planner import FixedPlanner, PlanContext, Planner, consult
from qubitune.model.errors import QubituneError, SkippedError, StaleVersionError, UnavailableError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import EVALUATION_PLANNER, FIXED_PLANNER, Node
from qubitune.model.plan_state import Advance, Decision, StepOutcome
from qubitune.model.session.action import Candidate, Proposal
from qubitune.model.session.commit import CandidateRef, Commit, CommitRequest
from qubitune.model.statuses import CommitStatus, FailureClass, Transition

BUILT_IN_PLANNERS: Mapping[str, Planner] = {
    EVALUATION_PLANNER: EvaluationPlanner(),
    FIXED_PLANNER: FixedPlanner(),
}
_RETRY_PAUSE_S = 0.2
_log = logger_of(__name__)

AnswerT = TypeVar("AnswerT")


class RunnerHost:
    """Runs the plan runners of some qubits side by side. Each keeps its own state."""

    def __init__(
        self, session_port: SessionPort, tasks: Tasks, planners: Mapping[str, Planner]
    ) -> None:
        self._session_port, self._tasks, self._planners = session_port, tasks, planners

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def run(self, campaign_id: str, target: str, caller: Caller) -> None:
        """Takes the qubit's plans up where the ledger says that they stand."""
        for brief in await self._session_port.brief(campaign_id, [target], caller):
            await self._run_target(brief, caller)

    async def _run_target(self, brief: TargetBrief, caller: Caller) -> None:
        version = brief.target_version
        for run in brief.runs:
            planner = self._planners[run.plan.planner_name]
            runner = PlanRunner(
                self._session_port, caller, self._tasks, planner, brief, run, version
            )
            if await runner.run() is not Transition.PASS:
                return
            version = runner.version


class PlanRunner:
    def __init__(
        self,
        session_port: SessionPort,
        caller: Caller,
        tasks: Tasks,
        planner: Planner,
        brief: TargetBrief,
        run: RunBrief,
        version: int,
    ) -> None:
        self._session_port, self._caller, self._planner = session_port, caller, planner
        self._brief, self._run_id, self._plan, self._state = brief, run.run_id, run.plan, run.state
        visits = run.plan.max_node_visits
        if run.plan.planner_name == EVALUATION_PLANNER:
            visits = min(visits, brief.max_rounds)
        self._machine = PlanMachine(run.plan, tasks, visits)
        self._unsent: list[Advance] = []
        self.version = version

    async def run(self) -> Transition:
        while (ending := self._state.cursor.ending) is None:
            node = self._plan.node(self._state.cursor.node_id)
            try:
                self._take(await self._visit(node) if node else await self._finish())
            except (PartLostError, SupersededError):
                raise  # The plan has not failed: a new runner takes it up.
            except UnavailableError as error:
                cause = FailureClass.PLATFORM_ERROR
                self._take(stopped(self._state, Transition.RETRY, str(error), cause))
            except QubituneError as error:
                why = FailureClass.MISSING_PREREQUISITE if isinstance(error, SkippedError) else None
                self._take(stopped(self._state, Transition.HUMAN_ESCALATION, str(error), why))
        _log.info("%s ended in %s: %s", self._run_id, ending.transition, ending.reason)
        await retry_briefly(
            lambda: self._session_port.advance(self._run_id, self._unsent, self._caller)
        )
        return ending.transition

    def _take(self, advance: Advance) -> None:
        self._state = self._state.after(advance)
        self._unsent.append(advance)

    async def _visit(self, node: Node) -> Advance:
        key = self._machine.step_key(self._run_id, self._state, node)
        report = await self._send(lambda: self._step(node, f"{key}-action"))
        self.version = report.target_version
        outcome = step_outcome(report, node.candidates)
        if outcome.transition is Transition.PASS and node.commit_candidate and node.candidates:
            named = [c for c in outcome.candidates if c.parameter_name in node.candidates]
            commit = await self._commit(f"{key}-commit", named)
            if commit.status is CommitStatus.FAILED:
                refused = {"transition": Transition.HUMAN_ESCALATION, "reason": commit.reason}
                outcome = outcome.model_copy(update=refused)
        decision = None
        if outcome.transition in (Transition.PASS, Transition.ROLLBACK):
            decision = await self._decide(node, outcome)
        return self._machine.after_step(self._state, node, outcome, decision)

    def _step(self, node: Node, key: str) -> Awaitable[StepReport]:
        overrides, run_parameters = self._machine.step_values(self._state, node)
        last = self._state.visits[-1] if self._state.visits else None
        why = last.decision.reason if last and last.decision else ""
        request = StepRequest(
            run_id=self._run_id,
            advances=tuple(self._unsent),
            proposal=Proposal(
                idempotency_key=key,
                expected_target_version=self.version,
                task_name=node.task,
                qid=self._brief.target,
                parameter_overrides=overrides,
                run_parameters=run_parameters,
                diagnosis=node.diagnosis or why[:2000],
                evidence=(last.task_id,) if last and last.task_id else (),
            ),
            reconfigure=node.reconfigure_before_task,
            evaluate=self._plan.planner_name != FIXED_PLANNER,
            timeout_s=self._plan.step_timeout_seconds,
        )
        return self._session_port.step(request, self._caller)

    async def _decide(self, node: Node, outcome: StepOutcome) -> Decision:
        context = PlanContext(
            target=self._brief.target,
            plan=self._plan,
            node=node,
            outcome=outcome,
            state=self._state,
            tasks=self._machine.tasks,
            bounds=self._brief.bounds,
            max_node_visits=self._machine.max_node_visits,
        )
        if self._plan.planner_name in BUILT_IN_PLANNERS:
            return consult(self._planner, context)
        # A user's planner may wait on a model, and must not hold up the other qubits.
        return await asyncio.to_thread(consult, self._planner, context)

    async def _finish(self) -> Advance:
        candidates = self._machine.committable(self._state)
        key = f"{self._run_id}-commit-{self._state.advances}"
        commit = await self._commit(key, candidates) if candidates else None
        return self._machine.after_commit(self._state, commit)

    async def _commit(self, key: str, candidates: Sequence[Candidate]) -> Commit:
        references = tuple(
            CandidateRef(action_id=c.action_id, task_id=c.task_id, parameter_name=c.parameter_name)
            for c in candidates
        )

        def send() -> Awaitable[Commit]:
            request = CommitRequest(
                idempotency_key=key, expected_target_version=self.version, candidates=references
            )
            return self._session_port.commit(self._run_id, self._unsent, request, self._caller)

        commit = await self._send(send)
        self.version += commit.status is CommitStatus.COMMITTED
        return commit

    async def _send(self, request: Callable[[], Awaitable[AnswerT]]) -> AnswerT:
        """Repeats a request that got no answer. Its key stays, so nothing is done twice."""
        retries = self._plan.max_pre_dispatch_retries
        while True:
            try:
                answer = await request()
            except StaleVersionError:
                pass  # Someone else acted on the qubit; the commit rules judge what that means.
            except PartLostError:
                raise
            except UnavailableError:
                if (retries := retries - 1) < 0:
                    raise
                await asyncio.sleep(_RETRY_PAUSE_S)
            else:
                self._unsent = []
                return answer
            self.version = await retry_briefly(
                lambda: self._session_port.target_version(self._brief.target)
            )
