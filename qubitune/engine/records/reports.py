"""A campaign's progress and outcome, read from its session's state."""

from collections import defaultdict

from qubitune.engine.records.committed_values import CommittedValues
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger
from qubitune.model.chip import is_coupling, target_order
from qubitune.model.plan_state import Ending
from qubitune.model.session.action import Action
from qubitune.model.session.report import CampaignReport, Progress, QubitReport
from qubitune.model.statuses import Transition


def campaign_progress(state: SessionState, campaign: CampaignState) -> Progress:
    lengths = {id(plan): len(plan.straight_path()) for plan in campaign.campaign.request.plans}
    nodes = nodes_done = passed = 0
    for target, runs in campaign.runs.items():
        passed += runs[-1].passed
        for run in runs:
            length = lengths[id(run.plan)]
            goes_no_further = target not in campaign.unfinished and target not in campaign.cut_short
            nodes += length
            nodes_done += length if run.passed or goes_no_further else min(run.nodes_passed, length)
    return Progress(
        status=campaign.status,
        qubits=len(campaign.runs) - campaign.coupling_count,
        couplings=campaign.coupling_count,
        passed=passed,
        stopped=len(campaign.runs) - len(campaign.unfinished) - passed,
        nodes_done=nodes_done,
        nodes=nodes,
        actions_used=int(state.action_budget.spent),
        max_actions=state.terms.grant.max_actions,
        chip_seconds=campaign.chip_seconds,
        played_seconds=campaign.played_seconds,
    )


def campaign_report(state: SessionState, campaign: CampaignState, ledger: Ledger) -> CampaignReport:
    values = CommittedValues(ledger, state)
    actions = defaultdict(list)
    for action in state.actions.values():
        if action.session_id == state.terms.session_id:  # Not carried from an earlier grant.
            actions[action.plan_run_id].append(action)
    reports = {}
    for target in sorted(campaign.runs, key=target_order):
        own = [action for run in campaign.runs[target] for action in actions[run.run_id]]
        reports[target] = _target_report(state, campaign, target, values, own)
    return CampaignReport(
        session_id=state.terms.session_id,
        campaign_id=campaign.campaign.campaign_id,
        name=campaign.campaign.request.name,
        chip_id=state.terms.chip_id,
        simulated=state.terms.simulated,
        status=campaign.status,
        chip_seconds=campaign.chip_seconds,
        played_seconds=campaign.played_seconds,
        actions_used=int(state.action_budget.spent),
        max_actions=state.terms.grant.max_actions,
        qubits={target: each for target, each in reports.items() if not is_coupling(target)},
        couplings={target: each for target, each in reports.items() if is_coupling(target)},
    )


def _target_report(
    state: SessionState,
    campaign: CampaignState,
    target: str,
    values: CommittedValues,
    actions: list[Action],
) -> QubitReport:
    runs, current = campaign.runs[target], campaign.current_run(target)
    visits = [visit for run in runs for visit in run.state.visits]
    commit_ids = [commit_id for run in runs for commit_id in run.commit_ids]
    written = [item for commit_id in commit_ids for item in state.commits[commit_id].candidates]
    stored = values.store.current(target)
    today = values.of(commit_ids, stored)
    committed = {name: each.candidate for name, each in today.items()}
    measured_by = {name: state.actions[item.action_id] for name, item in committed.items()}
    carried = {name: item for run in runs for name, item in run.state.carried.items()}
    ending = current.state.cursor.ending or Ending(
        transition=Transition.HUMAN_ESCALATION,
        reason=f"unfinished: the campaign is {campaign.status}. {campaign.status_reason}".strip(),
    )
    origin_s = campaign.first_job_s
    return QubitReport(
        transition=ending.transition,
        reason=f"every plan passed; committed {len(committed)} values"
        if current.passed
        else ending.reason,
        failure_class=ending.failure_class,
        node_path=[visit.node_id for visit in visits],
        completed_nodes=sum(visit.transition is Transition.PASS for visit in visits),
        committed={name: item.value for name, item in committed.items()},
        errors={name: item.error for name, item in committed.items()},
        units={name: item.unit for name, item in committed.items()},
        suspect={name: each.doubt for name, each in today.items() if each.doubt},
        remarks={name: each.remark for name, each in today.items() if each.remark},
        unresolved_failure=stored.failure,
        uncommitted=[item for item in carried.values() if item not in written],
        commit_ids=commit_ids,
        planner_decisions=[visit.decision for visit in visits if visit.decision],
        jobs=[
            (job.start_s - origin_s, job.end_s - origin_s)
            for action in actions
            for job in action.own_jobs
            if job.end_s is not None
        ],
        measured_at_job={name: each.last_history_index for name, each in measured_by.items()},
        measured_at_drift_s={name: each.last_drift_s for name, each in measured_by.items()},
    )
