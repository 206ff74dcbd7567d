"""Whether a campaign fits a grant, and the smallest grant that it fits."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from qubitune.gates.grants.session_terms import fix_terms
from qubitune.gates.state.budget import share_actions, share_seconds
from qubitune.gates.state.campaign import RunState
from qubitune.gates.state.session import SessionState
from qubitune.model.chip import Chip, target_phrase, targets_phrase
from qubitune.model.errors import BadInputError, ConflictError, Problem, first_problems
from qubitune.model.grant import (
    MAX_ACTIONS,
    Bound,
    Bounds,
    Caller,
    Grant,
    GrantTerms,
    Identity,
    Role,
)
from qubitune.model.knowledge import Tasks
from qubitune.model.parameters import Parameter
from qubitune.model.plan import EVALUATION_PLANNER, Plan
from qubitune.model.session.campaign import Campaign, CampaignRequest
from qubitune.model.session.events import BudgetReserved, CampaignAdmitted
from qubitune.model.statuses import ActionType, Autonomy
from qubitune.model.values.stored import Calibration


def straight_seconds(plan: Plan, tasks: Tasks) -> float:
    """The usual hardware time if nothing fails."""
    return sum(tasks[node.task].spec.typical_chip_seconds for node in plan.straight_path())


def covering_grant(request: CampaignRequest, tasks: Tasks, terms: GrantTerms) -> Grant:
    """What the plans need and no more. Whatever `terms` states replaces the default."""
    nodes = [node for plan in request.plans for node in plan.nodes]
    specs = [tasks[name].spec for name in dict.fromkeys(n.task for n in nodes) if name in tasks]
    candidates = {name for node in nodes for name in node.candidates + node.optional_candidates}
    most_actions = sum(
        len(assignment.targets) * plan.execution_limit
        for assignment in request.assignments
        for plan in assignment.plans
    )
    needed = {
        "qids": tuple(request.plans_by_target()),
        "allowed_tasks": tuple(spec.name for spec in specs) or tuple(tasks),
        "max_actions": min(most_actions, MAX_ACTIONS),
        "max_rounds_per_target": max(plan.max_node_visits for plan in request.plans),
        "autonomy": Autonomy.AUTO,
        "allow_reconfigure": any(spec.sets_configuration for spec in specs)
        or any(node.reconfigure_before_task for node in nodes),
    }
    bounds = Bounds(
        input_bounds=_physical([item.parameter for spec in specs for item in spec.inputs]),
        output_bounds=_physical(
            [o.parameter for spec in specs for o in spec.outputs if o.parameter.name in candidates]
        ),
        sweep_bounds={item.name: Bound() for spec in specs for item in spec.run_parameters},
    )
    stated = {name: getattr(terms, name) for name in terms.model_fields_set}
    merged = {kind: defaults | getattr(terms, kind) for kind, defaults in bounds}
    return Grant.model_validate(needed | stated | merged)


def admit(state: SessionState, tasks: Tasks, campaign: Campaign) -> CampaignAdmitted:
    """Reserves each plan's share of the budget, or refuses the whole campaign."""
    targets = campaign.request.plans_by_target()
    for other in state.campaigns.values():
        if busy := other.unfinished.intersection(targets):
            raise ConflictError(
                f"{target_phrase(min(busy))} still has a plan running in this session"
            )
    if problems := first_problems(admission_problems(state, tasks, campaign.request)):
        raise BadInputError(problems)
    needs = {id(p): (len(p.straight_path()), p.execution_limit) for p in campaign.request.plans}
    runs = list(campaign.runs())
    reserved_seconds = {}
    if state.terms.grant.max_chip_seconds:
        estimates = {run.run_id: straight_seconds(run.plan, tasks) for run in runs}
        reserved_seconds = share_seconds(state.seconds_budget.pool, estimates)
    return CampaignAdmitted(
        campaign=campaign,
        reserved_actions=share_actions(
            int(state.action_budget.pool), {run.run_id: needs[id(run.plan)] for run in runs}
        ),
        reserved_seconds=reserved_seconds,
    )


def reserve_again(state: SessionState, runs: Sequence[RunState]) -> BudgetReserved:
    """Shares the pool among reopened plans, so that they cannot starve each other either."""
    needs = {run.run_id: (0, run.plan.execution_limit) for run in runs}
    timed = runs and state.terms.grant.max_chip_seconds
    return BudgetReserved(
        reserved_actions=share_actions(int(state.action_budget.pool), needs),
        reserved_seconds=share_seconds(state.seconds_budget.pool, dict.fromkeys(needs, 0.0))
        if timed
        else {},
    )


def admission_problems(
    state: SessionState, tasks: Tasks, request: CampaignRequest
) -> Iterator[Problem]:
    """For plans that have passed validation."""
    grant, pool = state.terms.grant, int(state.action_budget.pool)
    if ActionType.RUN_TASK not in grant.allowed_actions:
        yield Problem("grant.allowed_actions", "does not allow run_task")
    granted = set(grant.qids)
    actions, seconds = 0, 0.0
    for assignment in request.assignments:
        if outside := [target for target in assignment.targets if target not in granted]:
            yield Problem("grant.qids", f"does not cover {targets_phrase(outside[:10])}")
        # Most qubits share the session-wide bounds, and one of those stands for them all.
        own = [target for target in assignment.targets if target in state.terms.qubit_bounds]
        common = [t for t in assignment.targets if t not in state.terms.qubit_bounds][:1]
        for plan in assignment.plans:
            for target in own + common:
                yield from _plan_problems(grant, state.terms.bounds_of(target), tasks, plan)
            if plan.max_node_executions and plan.max_node_executions > pool:
                yield Problem(
                    f"{plan.name}.max_node_executions",
                    f"{plan.max_node_executions} is more than the {pool} actions that remain; "
                    "lower it or raise the grant's max_actions",
                )
            actions += len(assignment.targets) * len(plan.straight_path())
            seconds += len(assignment.targets) * straight_seconds(plan, tasks)
    if actions > pool:
        message = f"the plans need {actions} actions even if nothing fails, but {pool} remain"
        yield Problem("grant.max_actions", f"{message}; raise it or choose fewer qubits")
    if seconds > state.seconds_budget.pool:
        yield Problem(
            "grant.max_chip_seconds",
            f"the plans need about {seconds:.0f} s of hardware time, summed over qubits, but "
            f"{state.seconds_budget.pool:.0f} s remain; raise it or choose fewer qubits",
        )


def _plan_problems(grant: Grant, bounds: Bounds, tasks: Tasks, plan: Plan) -> Iterator[Problem]:
    if plan.planner_name == EVALUATION_PLANNER and grant.autonomy is not Autonomy.AUTO:
        message = "the evaluation planner runs unattended, which needs `autonomy: auto`"
        yield Problem(f"{plan.name}.planner", f"{message}; grant that or use `planner: fixed`")
    for node in plan.nodes:
        place, spec = f"{plan.name}.{node.id}", tasks[node.task].spec
        if node.task not in grant.allowed_tasks:
            yield Problem(place, f"the grant does not allow the task {node.task}")
            continue  # Its missing bounds would only bury this.
        for name in node.candidates:
            if name not in bounds.output_bounds:
                yield Problem(place, f"the grant has no output bound for {name}")
        reconfigures = node.reconfigure_before_task or spec.sets_configuration
        if reconfigures and not grant.allow_reconfigure:
            yield Problem(place, "reconfigures the hardware; grant `allow_reconfigure: true`")
        settings = plan.run_parameters_of(node, spec)
        for violation in bounds.violations(spec, node.parameter_overrides, settings):
            yield Problem(place, violation)


def _physical(parameters: list[Parameter]) -> dict[str, Bound]:
    return {item.name: Bound(minimum=item.minimum, maximum=item.maximum) for item in parameters}


def trial_problems(
    request: CampaignRequest,
    grant: Grant,
    chip: Chip,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    now: datetime,
) -> list[Problem]:
    """Why a new session under this grant would refuse the campaign, without opening one."""
    trial = fix_terms(
        session_id="trial",
        chip=chip,
        hardware_id=chip.id,
        simulated=True,
        tasks=tasks,
        stored=stored,
        grant=grant,
        identity=Identity(),
        caller=Caller(name="trial", role=Role.OPERATOR),
        now=now,
    )
    return first_problems(admission_problems(SessionState(trial), tasks, request))
