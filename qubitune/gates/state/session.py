"""A session's state: the sum of its events, and nothing else."""

import math
from collections import Counter
from datetime import datetime

from qubitune.gates.state.budget import Account
from qubitune.gates.state.campaign import CampaignState, RunState
from qubitune.model.errors import NotFoundError
from qubitune.model.grant import SessionTerms
from qubitune.model.session import events
from qubitune.model.session.action import Action
from qubitune.model.session.commit import Commit
from qubitune.model.session.evaluation import EvaluationRun
from qubitune.model.statuses import (
    SUCCESS,
    ActionDecision,
    ActionType,
    CampaignStatus,
    CommitStatus,
    ExecutionStatus,
    SessionStatus,
)

_STATUS_AFTER = {
    ActionType.REQUEST_HUMAN: SessionStatus.WAITING_FOR_HUMAN,
    ActionType.COMPLETE_SESSION: SessionStatus.COMPLETED,
}


class SessionState:
    def __init__(self, terms: SessionTerms) -> None:
        self.terms = terms
        self.lineage = [terms.session_id]
        """This session, then those that it continues."""
        self.status = SessionStatus.ACTIVE
        self.awaits_answer = False
        """It has asked for a person, and its expiry does not withdraw the question."""
        self.version = 0
        self.target_versions: Counter[str] = Counter()
        self.action_budget = Account(terms.grant.max_actions)
        self.seconds_budget = Account(terms.grant.max_chip_seconds or math.inf)
        self.actions: dict[str, Action] = {}
        self.action_ids_by_key: dict[str, str] = {}
        self.action_ids_by_task_id: dict[str, str] = {}
        self.latest_measurement: dict[tuple[str, str], str] = {}
        """By target and parameter, the last action that measured it successfully."""
        self.commits: dict[str, Commit] = {}
        self.commits_by_key: dict[str, Commit] = {}
        self.evaluation_runs: dict[str, EvaluationRun] = {}
        self._evaluation_run_ids_by_action: dict[str, list[str]] = {}
        self.campaigns: dict[str, CampaignState] = {}
        self.runs: dict[str, RunState] = {}

    def status_at(self, now: datetime) -> SessionStatus:
        return self.terms.status_at(self.status, now)

    def action(self, action_id: str) -> Action:
        if action_id not in self.actions:
            raise NotFoundError(f"the session has no action {action_id}")
        return self.actions[action_id]

    def commit(self, commit_id: str) -> Commit:
        if commit_id not in self.commits:
            raise NotFoundError(f"the session has no commit {commit_id}")
        return self.commits[commit_id]

    def evaluation_run(self, run_id: str) -> EvaluationRun:
        if run_id not in self.evaluation_runs:
            raise NotFoundError(f"the session has no evaluation run {run_id}")
        return self.evaluation_runs[run_id]

    def evaluation_runs_of(self, action_id: str) -> list[EvaluationRun]:
        """Oldest first."""
        run_ids = self._evaluation_run_ids_by_action.get(action_id, ())
        return [self.evaluation_runs[run_id] for run_id in run_ids]

    def steering_run(self, action_id: str) -> EvaluationRun | None:
        """The action's latest evaluation run that is no shadow's."""
        return next((r for r in reversed(self.evaluation_runs_of(action_id)) if not r.shadow), None)

    def campaign(self, campaign_id: str) -> CampaignState:
        if campaign_id not in self.campaigns:
            raise NotFoundError(f"the session has no campaign {campaign_id}")
        return self.campaigns[campaign_id]

    def apply(self, event: events.Event) -> None:
        match event:
            case events.SessionStatusSet():
                self.status = event.status
                self.awaits_answer &= event.status is SessionStatus.EXPIRED
            case events.SessionLinked():
                self._linked(event)
            case events.ActionProposed():
                self._proposed(event.action)
            case events.ActionConfirmed():
                self._update(event.action_id, confirmed_by=event.by)
            case events.ActionHeld():
                self._update(event.action_id, held=event.held)
            case events.ActionDispatched():
                self._dispatched(event)
            case events.ActionSettled():
                self._settled(event)
            case events.ActionVetoed():
                self._update(event.action_id, veto=f"{event.by}: {event.reason}")
            case events.EvaluationRunChanged():
                self._evaluated(event.run)
            case events.CommitSettled():
                self._committed(event.commit)
            case events.CampaignAdmitted():
                self._admitted(event)
            case events.BudgetReserved():
                self._reserve(event)
            case events.CampaignStatusSet():
                self.campaigns[event.campaign_id].set_status(event.status, event.reason, event.by)
            case events.PlanAdvanced():
                self._advanced(event)

    def _update(self, action_id: str, **changes: object) -> Action:
        self.actions[action_id] = self.actions[action_id].model_copy(update=changes)
        return self.actions[action_id]

    def _bump_versions(self, target: str | None) -> None:
        self.version += 1
        if target is not None:
            self.target_versions[target] += 1

    def _linked(self, event: events.SessionLinked) -> None:
        self.lineage += event.earlier_session_ids
        for action in event.actions:
            assert action.execution
            self.actions[action.action_id] = action
            self.action_ids_by_task_id[action.execution.task_id] = action.action_id
        self.latest_measurement |= {(qid, name): by for qid, name, by in event.latest}

    def _proposed(self, action: Action) -> None:
        self.actions[action.action_id] = action
        self.action_ids_by_key[action.proposal.idempotency_key] = action.action_id
        self._bump_versions(action.proposal.qid)
        if action.charged:
            self.action_budget.charge(action.plan_run_id, 1)
        if action.decision is ActionDecision.AUTHORIZED:
            self.status = _STATUS_AFTER.get(action.proposal.action_type, self.status)
            self.awaits_answer = self.status is SessionStatus.WAITING_FOR_HUMAN

    def _dispatched(self, event: events.ActionDispatched) -> None:
        execution = event.execution
        action = self._update(
            event.action_id, execution=execution, execution_status=ExecutionStatus.QUEUED
        )
        self.action_ids_by_task_id[execution.task_id] = action.action_id
        # The whole allowance is charged now, so that actions in flight cannot overspend together.
        self.seconds_budget.charge(action.plan_run_id, execution.chip_seconds_allowed)

    def _settled(self, event: events.ActionSettled) -> None:
        action = self._update(
            event.action_id,
            execution_status=event.status,
            execution_error=event.error,
            jobs=event.jobs,
            result=event.result,
            candidates=event.candidates,
            ended_at=event.at,
        )
        if (execution := action.execution) is None:
            return
        # A failed execution may have used hardware that nobody recorded, so it gets no refund.
        if event.status is not ExecutionStatus.FAILED:
            used_s = sum(job.charged_seconds for job in action.own_jobs)
            self.seconds_budget.charge(action.plan_run_id, used_s - execution.chip_seconds_allowed)
        if event.result and event.result.status == SUCCESS:
            for name in event.result.values:
                self.latest_measurement[execution.qid, name] = action.action_id
        if action.plan_run_id:
            campaign = self.campaigns[self.runs[action.plan_run_id].campaign_id]
            for job in action.own_jobs:
                campaign.note_job(job.start_s, job.start_s + job.seconds)
            if event.result:
                campaign.note_measurement(execution.qid, event.result.status != SUCCESS)

    def _evaluated(self, run: EvaluationRun) -> None:
        if run.run_id not in self.evaluation_runs:
            for each in run.evaluations:
                self._evaluation_run_ids_by_action.setdefault(each.action_id, []).append(run.run_id)
        self.evaluation_runs[run.run_id] = run

    def _committed(self, commit: Commit) -> None:
        self.commits[commit.commit_id] = commit
        self.commits_by_key[commit.request.idempotency_key] = commit
        if commit.status is CommitStatus.COMMITTED:
            self._bump_versions(commit.qid)
            if run_id := self.actions[commit.candidates[0].action_id].plan_run_id:
                self.runs[run_id].commit_ids.append(commit.commit_id)

    def _admitted(self, event: events.CampaignAdmitted) -> None:
        campaign = CampaignState(event.campaign)
        self.campaigns[event.campaign.campaign_id] = campaign
        self.runs |= {run.run_id: run for runs in campaign.runs.values() for run in runs}
        for run_id, plan_state in event.taken_over.items():
            self.runs[run_id].state = plan_state
        self._reserve(event)

    def _reserve(self, event: events.CampaignAdmitted | events.BudgetReserved) -> None:
        self.action_budget.reserve(event.reserved_actions)
        self.seconds_budget.reserve(event.reserved_seconds)

    def _advanced(self, event: events.PlanAdvanced) -> None:
        run = self.runs[event.run_id]
        run.state = run.state.after(event.advance)
        campaign = self.campaigns[run.campaign_id]
        if campaign.current_run(run.target).state.cursor.ending:
            campaign.unfinished.discard(run.target)
            ended = campaign.runs[run.target]
        else:
            campaign.unfinished.add(run.target)
            ended = [run] if run.passed else []
        for each in ended:
            self.action_budget.release(each.run_id)
            self.seconds_budget.release(each.run_id)
        if not campaign.unfinished and campaign.status is not CampaignStatus.CANCELLED:
            campaign.status = CampaignStatus.FINISHED
