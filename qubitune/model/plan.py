"""A plan: the graph of measurements that a person approved for one qubit."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field, StrictBool

from qubitune.model.chip import Label
from qubitune.model.record import Count, Number, Record
from qubitune.model.task_spec import RunValue, TaskSpec

COMPLETE, DEFAULT, ESCALATE = "$complete", "$default", "$escalate"
SENTINELS = (COMPLETE, DEFAULT, ESCALATE)
EVALUATION_PLANNER, FIXED_PLANNER = "evaluation", "fixed"
MAX_NODES = 200
_FEW = Field(max_length=100)  # No task has nearly as many inputs, outputs or settings.

Settings = Annotated[dict[str, RunValue], _FEW]
_Names = Annotated[
    tuple[str, ...], _FEW, BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)
]


class Node(Record):
    id: Label = ""
    """`node-<index>` if left out."""
    task: str = Field(validation_alias=AliasChoices("task", "task_name"))
    candidates: _Names = Field(
        default=(), validation_alias=AliasChoices("candidates", "candidate_parameter")
    )
    """All of them must be accepted for the node to pass. Every output of the task if left out."""
    optional_candidates: _Names = ()
    """Kept too whenever they are accepted. The optional outputs, if `candidates` is left out."""
    parameter_overrides: Annotated[dict[str, Number], _FEW] = {}
    run_parameters: Settings = {}
    on_pass: Label | None = None
    on_rollback: Label | None = None
    recovery: StrictBool = False
    """Visited only after a failure, or once the plan's commit has moved what its values hold for.
    Without `on_pass`, it returns to the node that failed."""
    reconfigure_before_task: StrictBool = False
    commit_candidate: StrictBool = False
    diagnosis: str = Field(default="", max_length=2000)


class PlanSettings(Record):
    name: Label = "plan"
    planner: str | None = None
    """Left out: `fixed` if a node has `on_rollback` or `commit_candidate`, else `evaluation`."""
    start_from: Literal["stored", "design"] = "stored"
    only: Literal["tunable", "fixed"] | None = Field(default=None, exclude_if=lambda only: not only)
    """Leaves out the other kind of qubit or coupling."""
    run_parameters: Settings = {}
    """For every node whose task has them."""
    max_node_visits: Count = Field(default=3, le=1000)
    max_node_executions: Count | None = None
    max_pre_dispatch_retries: Annotated[int, Field(strict=True, ge=0, le=100)] = 1
    step_timeout_seconds: Number = Field(default=6 * 3600, gt=0)
    """Real time, from dispatch to result, so it includes the wait for hardware."""
    commit_on_success: StrictBool = True
    minimums: Annotated[dict[str, Number], _FEW] = {}
    """A qubit is left out, with its couplings, unless earlier plans measured at least these."""


class Plan(PlanSettings):
    nodes: tuple[Node, ...] = Field(min_length=1, max_length=MAX_NODES)

    @property
    def planner_name(self) -> str:
        has_own_rules = any(node.on_rollback or node.commit_candidate for node in self.nodes)
        return self.planner or (FIXED_PLANNER if has_own_rules else EVALUATION_PLANNER)

    @property
    def execution_limit(self) -> int:
        return self.max_node_executions or len(self.nodes) * self.max_node_visits

    def suits(self, is_tunable: bool) -> bool:
        return self.only != ("fixed" if is_tunable else "tunable")

    def node(self, node_id: str) -> Node | None:
        return next((node for node in self.nodes if node.id == node_id), None)

    def index_of(self, node: Node) -> int:
        return next(index for index, other in enumerate(self.nodes) if other.id == node.id)

    def first_node_of(self, task: str) -> Node | None:
        return next((node for node in self.nodes if node.task == task), None)

    def after_pass(self, node: Node | None) -> str:
        """Where the plan's own edges lead from `node`, or from the start."""
        return self.pass_edges()[node.id if node else None]

    def pass_edges(self) -> dict[str | None, str]:
        """The same for every node's id, with None for the start."""
        edges: dict[str | None, str] = {}
        following = COMPLETE
        for node in reversed(self.nodes):
            edges[node.id] = node.on_pass or following
            following = following if node.recovery else node.id
        return edges | {None: following}

    def straight_path(self) -> list[Node]:
        """The nodes that run when every one passes."""
        edges, unvisited = self.pass_edges(), {node.id: node for node in reversed(self.nodes)}
        path: list[Node] = []
        while node := unvisited.pop(edges[path[-1].id if path else None], None):
            path.append(node)
        return path

    def run_parameters_of(self, node: Node, spec: TaskSpec) -> dict[str, RunValue]:
        shared = {name: v for name, v in self.run_parameters.items() if spec.run_parameter(name)}
        return shared | node.run_parameters
