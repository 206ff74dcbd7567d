"""What an operator does with the hardware by hand. Each deed is in the server's audit trail."""

from collections.abc import Sequence

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.host import Host
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions
from qubitune.engine.session.session import Session
from qubitune.gates.grants.admission import covering_grant
from qubitune.gates.grants.authorise import require_operator
from qubitune.graph.validation import plan_problems, with_defaults
from qubitune.model.chip import target_phrase
from qubitune.model.errors import BadInputError, ConflictError, Problem
from qubitune.model.grant import Caller, GrantTerms, Identity
from qubitune.model.plan import FIXED_PLANNER, Node, Plan
from qubitune.model.server_records import LabEvent
from qubitune.model.session.action import Action, Proposal
from qubitune.model.session.campaign import Assignment, CampaignRequest


class Takeover:
    def __init__(self, host: Host, server_log: ServerLog, sessions: Sessions) -> None:
        self._host, self._server_log, self._sessions = host, server_log, sessions

    async def hold(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        """Returns once no job is playing on the qubits' hardware. Later ones wait."""
        require_operator(caller, "hold hardware")
        await retry_briefly(lambda: self._host.lock.set_aside(targets, caller.name))
        return self._server_log.record("hardware_held", caller.name, reason=reason, targets=targets)

    async def release(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        require_operator(caller, "release hardware")
        held = [target for target in await self._host.lock.held() if target in targets]
        await retry_briefly(lambda: self._host.lock.give_back(held, caller.name))
        return self._server_log.record(
            "hardware_released", caller.name, reason=reason, targets=held
        )

    async def clear_quarantine(
        self, targets: Sequence[str], reason: str, caller: Caller
    ) -> LabEvent:
        require_operator(caller, "clear a quarantine")
        freed = await retry_briefly(lambda: self._host.lock.clear_quarantine(targets, caller.name))
        return self._server_log.record(
            "quarantine_cleared", caller.name, reason=reason, targets=freed
        )

    async def measure(self, targets: Sequence[str], node: Node, caller: Caller) -> list[Action]:
        """Starts one task on each qubit, in a session of their own. It writes nothing."""
        require_operator(caller, "run a task by hand")
        tasks = self._host.tasks
        shared = {n: v for n, v in node.run_parameters.items() if n == "readout_duration"}
        plan = Plan(
            nodes=(node,), planner=FIXED_PLANNER, commit_on_success=False, run_parameters=shared
        )
        plan = with_defaults(plan, tasks)
        if problems := list(plan_problems(plan, tasks, [FIXED_PLANNER])):
            raise BadInputError(
                [Problem(at.removeprefix("nodes[0]."), why) for at, why in problems]
            )
        for target, holder in (await self._host.lock.held()).items():
            if target in targets:
                raise ConflictError(
                    f"{target_phrase(target)} is held by {holder}; release it first"
                )
        if not targets:
            return []
        assignment = Assignment(targets=tuple(targets), plans=(plan,))
        request = CampaignRequest(name=node.task, assignments=(assignment,))
        terms = GrantTerms(max_actions=len(targets), expires_in_seconds=21_600)
        session_id = self._sessions.open(covering_grant(request, tasks, terms), Identity(), caller)
        self._server_log.record(
            "task_run_by_hand",
            caller.name,
            reason=node.diagnosis,
            session_id=session_id,
            targets=targets,
        )
        async with self._sessions.acting(session_id, caller) as session:
            return [await _start(session, target, node, caller) for target in targets]


async def _start(session: Session, target: str, node: Node, caller: Caller) -> Action:
    proposal = Proposal(
        idempotency_key=f"by-hand-{target}",
        expected_target_version=0,
        task_name=node.task,
        qid=target,
        parameter_overrides=node.parameter_overrides,
        run_parameters=node.run_parameters,
        diagnosis=node.diagnosis,
    )
    action = await retry_briefly(lambda: session.actions.propose(proposal, caller))
    return await retry_briefly(lambda: session.actions.execute(action.action_id, caller))
