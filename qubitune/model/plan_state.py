"""How far one qubit has come through one plan."""

from pydantic import Field

from qubitune.model.record import Number, Record
from qubitune.model.session.action import Candidate
from qubitune.model.session.evaluation import Evaluation
from qubitune.model.statuses import FailureClass, FitReliability, Transition
from qubitune.model.task_spec import RunValue


class StepOutcome(Record):
    transition: Transition
    reason: str
    action_id: str | None = None
    operation_id: str | None = None
    task_id: str | None = None
    status: str | None = None
    failure_class: FailureClass | None = None
    candidates: tuple[Candidate, ...] = ()
    evaluation: Evaluation | None = None


class PlannerTrace(Record):
    """What the evaluation planner saw and which of its rules decided, for a reviewer."""

    rule: str
    evaluation_id: str | None = None
    status: str | None = None
    fit_reliability: FitReliability | None = None
    suggested_range: tuple[float, float] | None = None


class Decision(Record):
    """A planner's answer: a node of the plan, or a sentinel."""

    next_node: str
    parameter_overrides: dict[str, Number] = {}
    run_parameters: dict[str, RunValue] = {}
    reason: str = ""
    then_return: bool = False
    """Once `next_node` has passed, visit the present node again."""
    trace: PlannerTrace | None = None


class Visit(Record):
    node_id: str
    transition: Transition
    reason: str
    action_id: str | None = None
    task_id: str | None = None
    status: str | None = None
    failure_class: FailureClass | None = None
    carried: tuple[Candidate, ...] = ()
    decision: Decision | None = None


class Ending(Record):
    transition: Transition
    reason: str
    failure_class: FailureClass | None = None


class Cursor(Record):
    """What the plan does next. With an ending it does nothing, and `node_id` is where a
    resumed plan would go on."""

    node_id: str
    """A node, or `$complete` when only the commit is left."""
    parameter_overrides: dict[str, float] = {}
    run_parameters: dict[str, RunValue] = {}
    returns: tuple[str, ...] = ()
    """Nodes to come back to, the next one last."""
    counted_from: int = 0
    """Earlier visits came before an operator resumed the plan, and count towards no limit."""
    ending: Ending | None = None


class Advance(Record):
    """One move of a plan. Its state is the sum of these."""

    number: int = Field(ge=1)
    visit: Visit | None = None
    cursor: Cursor


class PlanState(Record):
    cursor: Cursor
    visits: tuple[Visit, ...] = ()
    advances: int = 0

    def after(self, advance: Advance) -> "PlanState":
        visits = (*self.visits, advance.visit) if advance.visit else self.visits
        return PlanState.model_construct(
            cursor=advance.cursor, visits=visits, advances=advance.number
        )

    @property
    def counted_visits(self) -> tuple[Visit, ...]:
        return self.visits[self.cursor.counted_from :]

    def visits_to(self, node_id: str) -> list[Visit]:
        return [visit for visit in self.counted_visits if visit.node_id == node_id]

    @property
    def carried(self) -> dict[str, Candidate]:
        """The latest accepted candidate of each parameter."""
        return {item.parameter_name: item for visit in self.visits for item in visit.carried}
