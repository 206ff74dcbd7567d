"""What an operator does by hand. Each deed is in the server's audit trail."""

from collections.abc import Mapping, Sequence

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.records.value_changes import dismiss_failures
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions
from qubitune.gates.admission import covering_grant
from qubitune.gates.authorise import require_operator
from qubitune.graph.validation import plan_problems, with_defaults
from qubitune.ledger.values import until_recorded
from qubitune.model.errors import BadInputError, ConflictError, Problem, suggest
from qubitune.model.grant import Caller, GrantTerms, Identity, unphysical
from qubitune.model.knowledge import known_parameters
from qubitune.model.plan import FIXED_PLANNER, Node, Plan
from qubitune.model.server_records import LabEvent, LabEventKind
from qubitune.model.session.action import Action, Proposal
from qubitune.model.session.campaign import Assignment, CampaignRequest
from qubitune.model.stored import Mark, given_values


class Takeover:
    def __init__(self, host: Host, server_log: ServerLog, sessions: Sessions) -> None:
        self._host, self._server_log, self._sessions = host, server_log, sessions
        self._parameters = known_parameters(host.tasks)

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

    def exclude(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        """New campaigns leave these qubits out, and running plans stop at their next action."""
        why = f"{caller.name}: {reason}" if reason else caller.name
        excluded = self._server_log.restrictions.excluded() | dict.fromkeys(targets, why)
        return self._set_excluded("qubits_excluded", excluded, targets, reason, caller)

    def include(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        before = self._server_log.restrictions.excluded()
        excluded = {target: why for target, why in before.items() if target not in targets}
        changed = [target for target in targets if target in before]
        return self._set_excluded("qubits_included", excluded, changed, reason, caller)

    async def measure(self, target: str, node: Node, caller: Caller) -> Action:
        """Runs one task in a session of its own. It writes nothing unless it is committed."""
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
        if holder := (await self._host.lock.held()).get(target):
            raise ConflictError(f"qubit {target} is held by {holder}; release it first")
        assignment = Assignment(targets=(target,), plans=(plan,))
        request = CampaignRequest(name=node.task, assignments=(assignment,))
        grant = covering_grant(request, tasks, GrantTerms(max_actions=1, expires_in_seconds=21_600))
        session_id = self._sessions.open(grant, Identity(), caller)
        self._server_log.record(
            "task_run_by_hand",
            caller.name,
            reason=node.diagnosis,
            session_id=session_id,
            targets=[target],
        )
        proposal = Proposal(
            idempotency_key="by-hand",
            expected_state_version=0,
            task_name=node.task,
            qid=target,
            parameter_overrides=node.parameter_overrides,
            run_parameters=node.run_parameters,
            diagnosis=node.diagnosis,
        )
        async with self._sessions.acting(session_id, caller) as session:
            action = await retry_briefly(lambda: session.actions.propose(proposal, caller))
            return await retry_briefly(lambda: session.actions.execute(action.action_id, caller))

    def set_values(
        self, target: str, numbers: Mapping[str, float], reason: str, caller: Caller
    ) -> LabEvent:
        require_operator(caller, "set a value")
        problems = []
        for name, number in numbers.items():
            if (parameter := self._parameters.get(name)) is None:
                fix = suggest(name, self._parameters)
                problems.append(Problem(f"values.{name}", f"no such parameter; {fix}"))
            elif violation := unphysical(parameter, number):
                unit = f"; give it in {parameter.unit}" if parameter.unit else ""
                problems.append(Problem(f"values.{name}", violation + unit))
        if problems:
            raise BadInputError(problems)

        def attempt() -> LabEvent:
            values, moment = self._host.values, now()
            stored = values.current(target)
            written = given_values(numbers, stored.numbers, moment, self._parameters)
            changed = stored.next("manual", caller.name, moment, written=written, reason=reason)
            return self._server_log.record(
                "value_set",
                caller.name,
                values.change(target, changed),
                reason=reason,
                targets=[target],
                values=numbers,
                commit_id=values.manual_commit_id(target, changed.revision),
            )

        return until_recorded(attempt)

    def declare_cooldown(self, reason: str, caller: Caller) -> LabEvent:
        """Every value is kept as a starting point, but none counts as calibrated any more."""
        require_operator(caller, "declare a cooldown")
        values, by, moment = self._host.values, caller.name, now()
        mark = Mark.of_cooldown(moment)

        def attempt() -> LabEvent:
            changed = {
                target: old.next(
                    "cooldown",
                    by,
                    moment,
                    kept=old.marked(dict.fromkeys(old.values, mark)),
                    reason=reason,
                )
                for target, old in values.of(self._host.host_config.chip.qubits).items()
            }
            return self._server_log.record(
                "cooldown_declared", by, values.changes(changed), reason=reason
            )

        return until_recorded(attempt)

    def dismiss(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        """Ends these qubits' failures, and with them their questions."""
        require_operator(caller, "dismiss a failure")
        host = self._host
        ended = dismiss_failures(
            host.ledger, host.host_config.hardware_id, targets, caller.name, reason
        )
        return self._server_log.record(
            "failure_dismissed", caller.name, reason=reason, targets=list(ended)
        )

    def _set_excluded(
        self,
        kind: LabEventKind,
        excluded: Mapping[str, str],
        targets: Sequence[str],
        reason: str,
        caller: Caller,
    ) -> LabEvent:
        require_operator(caller, "exclude or include a qubit")
        change = self._server_log.restrictions.exclusion(excluded)
        return self._server_log.record(kind, caller.name, change, reason=reason, targets=targets)
