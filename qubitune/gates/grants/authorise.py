"""Who may act, and whether a proposal is inside the grant."""

from datetime import datetime

from qubitune.gates.state.session import SessionState
from qubitune.model.chip import target_kind, target_phrase
from qubitune.model.errors import ConflictError, ForbiddenError, StaleVersionError
from qubitune.model.grant import Caller, Role
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action, Proposal, Request
from qubitune.model.statuses import (
    ActionDecision,
    ActionType,
    Autonomy,
    CampaignStatus,
    SessionStatus,
)


def require_operator(caller: Caller, deed: str) -> None:
    if caller.role is not Role.OPERATOR:
        raise ForbiddenError(f"only an operator may {deed}")


def require_member(state: SessionState, caller: Caller) -> None:
    is_its_agent = caller.role is Role.AGENT and caller.session_id == state.terms.session_id
    if caller.role is not Role.OPERATOR and not is_its_agent:
        raise ForbiddenError(f"{caller.name} may not act in this session")


def require_reader(session_id: str, caller: Caller) -> None:
    if caller.role is Role.AGENT and caller.session_id != session_id:
        raise ForbiddenError(f"{caller.name} is bound to another session")


def require_active(state: SessionState, now: datetime) -> None:
    if (status := state.status_at(now)) is not SessionStatus.ACTIVE:
        raise ConflictError(f"the session is {status}, not active")


def require_same_request(request: Request, earlier: Request) -> None:
    if not request.repeats(earlier):
        key = request.idempotency_key
        raise ConflictError(f"idempotency key '{key}' was already used with other arguments")


def require_current(state: SessionState, request: Request, target: str | None) -> None:
    for expected, actual, scope in (
        (request.expected_state_version, state.version, "the session"),
        (
            request.expected_target_version,
            state.target_versions[target or ""],
            target_phrase(target or ""),
        ),
    ):
        if expected is not None and expected != actual:
            raise StaleVersionError(f"{scope} is at state version {actual}, not {expected}")


def earlier_action(state: SessionState, proposal: Proposal) -> Action | None:
    """The action that this proposal repeats, if any."""
    if (action_id := state.action_ids_by_key.get(proposal.idempotency_key)) is None:
        return None
    require_same_request(proposal, state.actions[action_id].proposal)
    return state.actions[action_id]


def decide(
    state: SessionState,
    tasks: Tasks,
    proposal: Proposal,
    caller: Caller,
    now: datetime,
    plan_run_id: str | None = None,
    exclusion: str | None = None,
) -> Action:
    """The action to record. A rejection is recorded too, and is charged like any proposal."""
    require_active(state, now)
    # Running plans move the version faster than anyone can read it, and must not block a question.
    asks = proposal.action_type is ActionType.REQUEST_HUMAN
    if not (asks and any(campaign.unfinished for campaign in state.campaigns.values())):
        require_current(state, proposal, proposal.qid)
    affordable = state.action_budget.available_to(plan_run_id) >= 1
    rejection = exclusion or _rejection(state, tasks, proposal, plan_run_id, affordable)
    return Action(
        action_id=f"{state.terms.session_id}.a{len(state.actions) + 1}",
        session_id=state.terms.session_id,
        proposal=proposal,
        proposed_by=caller.name,
        identity=state.terms.identity,
        plan_run_id=plan_run_id,
        decision=ActionDecision.REJECTED if rejection else ActionDecision.AUTHORIZED,
        reason=rejection or "inside the grant",
        charged=affordable,
        state_version_before=state.version,
        created_at=now,
        confirmed_by=caller.name if caller.role is Role.OPERATOR else None,
    )


def awaits_confirmation(state: SessionState, action: Action) -> bool:
    return (
        state.terms.grant.autonomy is Autonomy.CONFIRM_EACH
        and action.decision is ActionDecision.AUTHORIZED
        and action.proposal.action_type is ActionType.RUN_TASK
        and action.confirmed_by is None
        and action.execution is None
        and action.veto is None
    )


def require_dispatchable(
    state: SessionState, action: Action, reconfigure: bool, now: datetime
) -> None:
    """All but the confirmation, which may yet come."""
    if action.decision is not ActionDecision.AUTHORIZED:
        raise ConflictError(f"the action was rejected: {action.reason}")
    if action.proposal.action_type is not ActionType.RUN_TASK:
        raise ConflictError(f"a {action.proposal.action_type} action has nothing to execute")
    if action.veto:
        raise ConflictError(f"the action was declined by {action.veto}")
    require_active(state, now)
    if reconfigure and not state.terms.grant.allow_reconfigure:
        raise ConflictError("the grant does not allow reconfiguring the hardware")
    if action.plan_run_id:
        campaign = state.campaigns[state.runs[action.plan_run_id].campaign_id]
        if campaign.status is CampaignStatus.CANCELLED:
            raise ConflictError("the campaign was cancelled")


def _rejection(
    state: SessionState, tasks: Tasks, proposal: Proposal, plan_run_id: str | None, affordable: bool
) -> str | None:
    grant = state.terms.grant
    if proposal.action_type not in grant.allowed_actions:
        return f"the grant does not allow {proposal.action_type}"
    if proposal.task_name is None or proposal.qid is None:
        # Asking for a person, or stopping, must work with the budget spent.
        return None
    if not affordable:
        share = "this plan's share of " if plan_run_id else ""
        held = state.action_budget.spent < grant.max_actions and not plan_run_id
        fate = "spent, or reserved by running plans" if held else "spent"
        return f"{share}the budget of {grant.max_actions} actions is {fate}"
    if state.seconds_budget.available_to(plan_run_id) <= 0:
        return f"the budget of {grant.max_chip_seconds:g} s of chip time is spent"
    if proposal.task_name not in grant.allowed_tasks or proposal.task_name not in tasks:
        return f"the grant does not allow the task {proposal.task_name}"
    if proposal.qid not in grant.qids:
        return f"the grant does not cover {target_phrase(proposal.qid)}"
    spec = tasks[proposal.task_name].spec
    if spec.target != target_kind(proposal.qid):
        return f"{spec.name} measures a {spec.target}, and not {target_phrase(proposal.qid)}"
    if spec.sets_configuration and not grant.allow_reconfigure:
        return f"{spec.name} reconfigures the hardware, which the grant does not allow"
    bounds = state.terms.bounds_of(proposal.qid)
    violations = bounds.violations(spec, proposal.parameter_overrides, proposal.run_parameters)
    return "; ".join(violations) or None
