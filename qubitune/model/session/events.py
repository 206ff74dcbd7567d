"""The records of a session's stream. They are its audit trail, and its state is their sum."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from qubitune.model.grant import SessionTerms
from qubitune.model.plan_state import Advance, PlanState
from qubitune.model.record import Record
from qubitune.model.session.action import Action, Candidate, Execution, HeldExecution
from qubitune.model.session.campaign import Campaign
from qubitune.model.session.commit import Commit
from qubitune.model.session.evaluation import EvaluationRun
from qubitune.model.session.result import JobRecord, TaskResult
from qubitune.model.statuses import CampaignStatus, ExecutionStatus, SessionStatus


class Signed(Record):
    by: str
    at: datetime
    reason: str = ""


class SessionOpened(Record):
    kind: Literal["session_opened"] = "session_opened"
    charter: SessionTerms


class EpochStarted(Record):
    """A process took the session over. Any earlier one fails at its next append."""

    kind: Literal["epoch_started"] = "epoch_started"
    at: datetime


class SessionLinked(Signed):
    """This session goes on with the results of an earlier one, gated again under its own grant."""

    kind: Literal["session_linked"] = "session_linked"
    earlier_session_ids: tuple[str, ...]
    actions: tuple[Action, ...]
    latest: tuple[tuple[str, str, str], ...]
    """Qubit, parameter, and the carried action that had measured it last."""


class SessionStatusSet(Signed):
    kind: Literal["session_status_set"] = "session_status_set"
    status: SessionStatus


class ActionProposed(Record):
    kind: Literal["action_proposed"] = "action_proposed"
    action: Action


class ActionConfirmed(Signed):
    kind: Literal["action_confirmed"] = "action_confirmed"
    action_id: str


class ActionHeld(Record):
    kind: Literal["action_held"] = "action_held"
    action_id: str
    held: HeldExecution


class ActionDispatched(Record):
    kind: Literal["action_dispatched"] = "action_dispatched"
    action_id: str
    execution: Execution


class ActionSettled(Record):
    kind: Literal["action_settled"] = "action_settled"
    action_id: str
    status: ExecutionStatus
    error: str | None = None
    jobs: tuple[JobRecord, ...] = ()
    result: TaskResult | None = None
    candidates: tuple[Candidate, ...] = ()
    at: datetime


class ActionVetoed(Signed):
    kind: Literal["action_vetoed"] = "action_vetoed"
    action_id: str


class EvaluationRunChanged(Record):
    kind: Literal["evaluation_run_changed"] = "evaluation_run_changed"
    run: EvaluationRun


class CommitSettled(Record):
    kind: Literal["commit_settled"] = "commit_settled"
    commit: Commit


class CampaignAdmitted(Record):
    kind: Literal["campaign_admitted"] = "campaign_admitted"
    campaign: Campaign
    reserved_actions: dict[str, int]
    reserved_seconds: dict[str, float]
    taken_over: dict[str, PlanState] = {}
    """By plan run, how far it had come under an earlier grant."""


class BudgetReserved(Record):
    """For plans that an operator has reopened."""

    kind: Literal["budget_reserved"] = "budget_reserved"
    reserved_actions: dict[str, int]
    reserved_seconds: dict[str, float]


class CampaignStatusSet(Signed):
    kind: Literal["campaign_status_set"] = "campaign_status_set"
    campaign_id: str
    status: CampaignStatus


class PlanAdvanced(Record):
    kind: Literal["plan_advanced"] = "plan_advanced"
    run_id: str
    advance: Advance
    by: str


Event = Annotated[
    SessionOpened
    | EpochStarted
    | SessionLinked
    | SessionStatusSet
    | ActionProposed
    | ActionConfirmed
    | ActionHeld
    | ActionDispatched
    | ActionSettled
    | ActionVetoed
    | EvaluationRunChanged
    | CommitSettled
    | CampaignAdmitted
    | BudgetReserved
    | CampaignStatusSet
    | PlanAdvanced,
    Field(discriminator="kind"),
]
