"""What a server records beyond any one session: tokens, questions and operators' orders."""

import secrets
from datetime import datetime
from typing import Literal

from qubitune.model.grant import Caller, Role
from qubitune.model.record import Record
from qubitune.model.statuses import FailureClass


def new_secret() -> str:
    return f"qt_{secrets.token_urlsafe(32)}"


class Token(Record):
    """Without its secret, which is shown once and never kept."""

    name: str
    role: Role
    session_id: str | None = None
    issued_by: str
    issued_at: datetime
    revoked_at: datetime | None = None

    @property
    def caller(self) -> Caller:
        return Caller(name=self.name, role=self.role, session_id=self.session_id, revocable=True)


class IssuedToken(Token):
    secret: str


class Question(Record):
    """Something that waits for an operator: a session, a plan, a paused campaign or a watch."""

    question_id: str
    session_id: str
    campaign_id: str | None = None
    watch_id: str | None = None
    target: str | None = None
    text: str
    failure_class: FailureClass | None = None
    asked_by: str
    asked_at: datetime
    status: Literal["open", "answered", "dismissed", "superseded"] = "open"
    answer: str = ""
    answered_by: str | None = None


class Continuation(Record):
    """Where work goes on after an answer."""

    session_id: str
    campaign_id: str | None = None
    watch_id: str | None = None
    """The watch that the answer has renewed."""
    linked: bool = False
    """Under a new grant, and so in a new session."""
    token: IssuedToken | None = None
    """For the agent whose token is bound to the earlier session."""
    paused: bool = False
    """Someone has paused the campaign, so the work waits for a resume."""


LabEventKind = Literal[
    "token_issued",
    "token_revoked",
    "session_watched",
    "session_settled",
    "grant_linked",
    "campaign_submitted",
    "campaign_ended",
    "question_asked",
    "question_closed",
    "hardware_held",
    "hardware_released",
    "quarantine_cleared",
    "qubits_excluded",
    "qubits_included",
    "task_run_by_hand",
    "value_set",
    "cooldown_declared",
    "failure_dismissed",
    "evaluator_changed",
    "watch_started",
    "watch_renewed",
    "watch_lapsing",
    "watch_stopped",
    "watch_failing",
    "watch_ended",
    "left_spec",
    "regained_spec",
    "defect",
    "apply_failed",
]


class LabEvent(Record):
    """One line of the server's own audit trail."""

    kind: LabEventKind
    by: str
    at: datetime
    reason: str = ""
    session_id: str | None = None
    campaign_id: str | None = None
    watch_id: str | None = None
    watch_event: int | None = None
    """Its position among the watch's own events."""
    targets: tuple[str, ...] = ()
    values: dict[str, float] = {}
    commit_id: str | None = None
    """By which values that were set can be applied."""
    continued_in: str | None = None
    token: Token | None = None
    question: Question | None = None
