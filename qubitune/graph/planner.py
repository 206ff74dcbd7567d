"""The planner protocol: who chooses the next node, and what an answer must satisfy."""

from dataclasses import dataclass
from typing import Protocol

from pydantic import ValidationError

from qubitune.model.grant import Bounds
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import COMPLETE, DEFAULT, ESCALATE, SENTINELS, Node, Plan
from qubitune.model.plan_state import Decision, PlanState, StepOutcome
from qubitune.model.statuses import Transition


@dataclass(frozen=True)
class PlanContext:
    """A node has just passed or rolled back. `state` does not hold that visit yet."""

    target: str
    plan: Plan
    node: Node
    outcome: StepOutcome
    state: PlanState
    tasks: Tasks
    bounds: Bounds
    max_node_visits: int


class Planner(Protocol):
    def choose_next(self, context: PlanContext) -> Decision | str:
        """A node id, `$default`, `$complete` or `$escalate`; or a `Decision` holding one."""


class FixedPlanner:
    """Follows the plan's own edges."""

    def choose_next(self, context: PlanContext) -> str:
        return DEFAULT


def consult(planner: Planner, context: PlanContext) -> Decision:
    """The planner's answer if it is a legal one, else an escalation that says what was wrong."""
    try:
        answer = planner.choose_next(context)
    except Exception as error:
        return _escalate(f"the planner failed: {type(error).__name__}: {error}")
    try:
        # Validated afresh, since a planner can build a record without checks.
        given = vars(answer) if isinstance(answer, Decision) else {"next_node": answer}
        decision = Decision.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return _escalate(f"the planner's answer is not valid: {place}: {first['msg']}")
    chosen = decision.next_node
    if chosen not in SENTINELS and context.plan.node(chosen) is None:
        return _escalate(f"the planner chose '{chosen}', which is not a node of the plan")
    if chosen in SENTINELS and (decision.parameter_overrides or decision.run_parameters):
        return _escalate(f"the planner gave overrides with {chosen}")
    if chosen == COMPLETE and context.outcome.transition is not Transition.PASS:
        return _escalate(f"the planner chose {COMPLETE} after a rollback")
    return decision


def _escalate(reason: str) -> Decision:
    return Decision(next_node=ESCALATE, reason=reason)
