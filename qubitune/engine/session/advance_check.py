"""An outside runner chooses its path. What happened on it is worked out again from the record."""

from qubitune.engine.runner.session_port import StepReport
from qubitune.engine.runner.step import step_outcome
from qubitune.gates.state.campaign import RunState
from qubitune.gates.state.session import SessionState
from qubitune.graph.plan_machine import PlanMachine, stopped
from qubitune.graph.planner import PlanContext, consult
from qubitune.model.errors import ForbiddenError
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import COMPLETE, EVALUATION_PLANNER
from qubitune.model.plan_state import Advance, Decision, StepOutcome, Visit
from qubitune.model.statuses import Transition


def require_true_advance(
    state: SessionState, tasks: Tasks, run: RunState, advance: Advance
) -> None:
    visits = run.plan.max_node_visits
    if run.plan.planner_name == EVALUATION_PLANNER:
        visits = min(visits, state.terms.grant.max_rounds_per_target)
    machine = PlanMachine(run.plan, tasks, visits)
    if advance.visit:
        possible = [_after_visit(state, machine, run, advance.visit)]
    else:
        possible = [_after_commit(state, machine, run)]
        if (end := advance.cursor.ending) and end.transition is not Transition.PASS:
            possible.append(stopped(run.state, end.transition, end.reason, end.failure_class))
    if advance not in possible:
        raise ForbiddenError(f"advance {advance.number} is not what the session has recorded")


class _Chosen:
    """A planner that repeats the runner's choice, so that it meets the usual checks."""

    def __init__(self, decision: Decision) -> None:
        self._decision = decision

    def choose_next(self, context: PlanContext) -> Decision:
        return self._decision


def _after_visit(
    state: SessionState, machine: PlanMachine, run: RunState, visit: Visit
) -> Advance | None:
    node, action = run.plan.node(run.state.cursor.node_id), state.actions.get(visit.action_id or "")
    if (
        node is None
        or action is None
        or (action.plan_run_id, action.proposal.task_name) != (run.run_id, node.task)
        or any(earlier.action_id == action.action_id for earlier in run.state.visits)
    ):
        return None
    if visit.transition in (Transition.RETRY, Transition.HUMAN_ESCALATION):
        # These stop the plan and carry nothing, which a runner may always do.
        outcome = StepOutcome(**visit.model_dump(exclude={"node_id", "carried", "decision"}))
        return machine.after_step(run.state, node, outcome, None)
    if visit.decision is None:
        return None
    if visit.transition is Transition.PASS:
        # A veto may have come after the runner saw the result. The commit still refuses it.
        action = action.model_copy(update={"veto": None})
    outcome = step_outcome(StepReport(action=action, target_version=0), node.candidates)
    bounds, limit = state.terms.bounds_of(run.target), machine.max_node_visits
    context = PlanContext(
        run.target, run.plan, node, outcome, run.state, machine.tasks, bounds, limit
    )
    return machine.after_step(run.state, node, outcome, consult(_Chosen(visit.decision), context))


def _after_commit(state: SessionState, machine: PlanMachine, run: RunState) -> Advance | None:
    if run.state.cursor.node_id != COMPLETE:
        return None
    if not (due := machine.committable(run.state)):
        return machine.after_commit(run.state, None)
    wanted = {(each.action_id, each.parameter_name) for each in due}
    for commit in reversed(state.commits.values()):
        if {(each.action_id, each.parameter_name) for each in commit.candidates} == wanted:
            return machine.after_commit(run.state, commit)
    return None
