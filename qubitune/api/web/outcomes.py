"""How a campaign, and one qubit in it, stands."""

from qubitune.api.web.campaign_index import Opened, View
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.summaries import campaign_view
from qubitune.gates.grants.authorise import awaits_confirmation
from qubitune.gates.state.campaign import RunState
from qubitune.gates.state.session import SessionState
from qubitune.model.plan_state import Visit
from qubitune.model.session.action import Action
from qubitune.model.statuses import (
    OPEN_STATUSES,
    SUCCESS,
    ActionDecision,
    CampaignStatus,
    ExecutionStatus,
    SessionStatus,
    Transition,
)


def campaign_card(opened: Opened) -> View:
    state, campaign = opened
    return dict(campaign_view(state, campaign)) | {
        "targets": list(campaign.runs),
        "hardware_seconds": state.seconds_budget.spent,
        "max_hardware_seconds": state.terms.grant.max_chip_seconds,
    }


def plan_state(opened: Opened, run: RunState) -> str:
    campaign = opened.campaign
    if run.passed:
        return "passed"
    if run is not campaign.current_run(run.target):
        return "idle"
    if campaign.status is CampaignStatus.CANCELLED:
        return "cancelled" if run.target in campaign.cut_short else "stopped"
    if run.state.cursor.ending:
        return "stopped"
    asks = opened.state.status is SessionStatus.WAITING_FOR_HUMAN
    return "paused" if asks or campaign.status is CampaignStatus.PAUSED else "running"


def measurement_state(state: SessionState, action: Action, visit: Visit | None) -> tuple[str, str]:
    """One of the states of a plan, and the measurement's status in words."""
    if result := action.result:
        passed = visit.transition is Transition.PASS if visit else result.status == SUCCESS
        return "passed" if passed else "stopped", result.status
    if action.decision is ActionDecision.REJECTED:
        return "stopped", "rejected"
    if action.is_declined:
        return "cancelled", "declined"
    run = state.runs.get(action.plan_run_id or "")
    if action.execution is None:
        if state.status_at(now()) not in OPEN_STATUSES or (run and run.state.cursor.ending):
            return "cancelled", "never ran"
        return "paused", "to be confirmed" if awaits_confirmation(state, action) else "not started"
    status = action.execution_status
    if status.in_flight:
        paused = run and state.campaigns[run.campaign_id].status is CampaignStatus.PAUSED
        return ("paused", "paused") if paused else ("running", "in progress")
    return "cancelled" if status is ExecutionStatus.CANCELLED else "stopped", status


def outcome_of(opened: Opened | None, target: str) -> View:
    """`state` is that of the qubit's present plan, or idle if no campaign has the qubit."""
    if opened is None:
        return {"state": "idle"}
    campaign = opened.campaign
    run = campaign.current_run(target)
    ending, visits, state = run.state.cursor.ending, run.state.visits, plan_state(opened, run)
    if state in ("passed", "cancelled"):
        return {"state": state}
    if ending is None and campaign.waits_for_qubits(target):
        return {"state": state, "task": "waits for its qubits", "share": 0.0}
    if ending is None:
        node = run.plan.node(run.state.cursor.node_id)
        runs = campaign.runs[target]
        passed = sum(each.nodes_passed for each in runs)
        nodes = sum(not node.recovery for each in runs for node in each.plan.nodes)
        share = min(passed / max(nodes, 1), 1.0)
        return {"state": state, "task": node.task if node else "commit", "share": share}
    last = visits[-1] if visits else None
    failed = last is not None and last.status not in (None, SUCCESS)
    cause = (ending.failure_class or ending.transition).replace("_", " ")
    if last and failed and (node := run.plan.node(last.node_id)):
        cause = f"{node.task}: {last.status}"
    elif campaign.is_skipped(target) or run.is_left_out(run.state):
        cause = "skipped"
    return {"state": "stopped", "reason": ending.reason, "cause": cause}
