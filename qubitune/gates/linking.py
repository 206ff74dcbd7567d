"""Going on under a new grant: what is carried over, after the new grant has gated it again."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from qubitune.gates.commits.candidates import gate_result
from qubitune.gates.state.campaign import CampaignState, RunState
from qubitune.gates.state.session import SessionState
from qubitune.model.grant import Bounds, Grant, GrantTerms, SessionTerms
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import Plan
from qubitune.model.plan_state import Cursor, PlanState
from qubitune.model.session.action import Action
from qubitune.model.session.campaign import Assignment, CampaignRequest
from qubitune.model.session.events import SessionLinked


def remaining_plans(campaign: CampaignState, targets: Sequence[str]) -> CampaignRequest:
    """Each target's stopped plan and those after it."""
    groups: dict[tuple[int, ...], tuple[list[Plan], list[str]]] = {}
    for target in targets:
        plans = [run.plan for run in campaign.runs[target] if not run.passed]
        groups.setdefault(tuple(map(id, plans)), (plans, []))[1].append(target)
    assignments = tuple(
        Assignment(targets=tuple(members), plans=tuple(plans)) for plans, members in groups.values()
    )
    return campaign.campaign.request.model_copy(update={"assignments": assignments})


def renewed_grant(earlier: Grant, terms: GrantTerms, request: CampaignRequest | None) -> Grant:
    """The earlier terms, narrowed to what the plans still need, with whatever `terms` states."""
    changes: dict[str, object] = {}
    if request:
        plans = request.plans_by_target()
        most = sum(plan.execution_limit for each in plans.values() for plan in each)
        changes = {
            "qids": tuple(plans),
            "qids_as_sent": (),
            "max_actions": min(most, earlier.max_actions),
        }
    changes |= {name: getattr(terms, name) for name in terms.model_fields_set}
    changes |= {kind: getattr(earlier, kind) | getattr(terms, kind) for kind in Bounds.model_fields}
    return earlier.model_copy(update=changes)


def link(
    terms: SessionTerms,
    tasks: Tasks,
    earlier: SessionState,
    new_run_ids: Mapping[str | None, str | None],
    by: str,
    now: datetime,
) -> SessionLinked:
    """Takes over the results of these plan runs; None stands for steps outside any plan."""
    actions = {
        action.action_id: _gated_again(terms, tasks, action, new_run_ids[action.plan_run_id])
        for action in earlier.actions.values()
        if action.result and action.plan_run_id in new_run_ids
    }
    return SessionLinked(
        by=by,
        at=now,
        earlier_session_ids=tuple(earlier.lineage),
        actions=tuple(actions.values()),
        latest=tuple(
            (target, name, action_id)
            for (target, name), action_id in earlier.latest_measurement.items()
            if action_id in actions
        ),
    )


def carried_state(run: RunState, state: SessionState) -> PlanState:
    """Where the plan stopped, or else the first node whose result the new grant rejects."""
    visits, cursor = run.state.visits, run.state.cursor
    for index, visit in enumerate(visits):
        still_carried = [c for c in visit.carried if run.state.carried[c.parameter_name] == c]
        if any(each not in state.action(each.action_id).candidates for each in still_carried):
            visits, cursor = visits[:index], Cursor(node_id=visit.node_id)
            break
    cursor = cursor.model_copy(update={"ending": None, "counted_from": len(visits)})
    return PlanState(cursor=cursor, visits=visits)


def _gated_again(terms: SessionTerms, tasks: Tasks, action: Action, run_id: str | None) -> Action:
    assert action.execution and action.result
    spec = tasks[action.execution.task_name].spec
    candidates = gate_result(terms, spec, action.action_id, action.execution, action.result)
    return action.model_copy(update={"candidates": candidates, "plan_run_id": run_id})
