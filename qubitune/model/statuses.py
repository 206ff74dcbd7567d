"""The status that each layer keeps."""

from enum import StrEnum

SUCCESS = "SUCCESS"


class PlatformStatus(StrEnum):
    """What any task can end in, beside SUCCESS and the failures in its `task.md`."""

    INSTRUMENT_ERROR = "INSTRUMENT_ERROR"
    MISSING_PREREQUISITE = "MISSING_PREREQUISITE"
    OUT_OF_CHIP_TIME = "OUT_OF_CHIP_TIME"
    TASK_ERROR = "TASK_ERROR"


class FailureClass(StrEnum):
    PLATFORM_ERROR = "platform_error"
    MISSING_PREREQUISITE = "missing_prerequisite"
    MEASUREMENT_FAILURE = "measurement_failure"


class FitReliability(StrEnum):
    RELIABLE = "reliable"
    UNRELIABLE = "unreliable"
    NO_FIT = "no_fit"


class SessionStatus(StrEnum):
    ACTIVE = "active"
    WAITING_FOR_HUMAN = "waiting_for_human"
    COMPLETED = "completed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


OPEN_STATUSES = (SessionStatus.ACTIVE, SessionStatus.WAITING_FOR_HUMAN)


class Autonomy(StrEnum):
    CONFIRM_EACH = "confirm_each"
    AUTO = "auto"


class ActionType(StrEnum):
    RUN_TASK = "run_task"
    REQUEST_HUMAN = "request_human"
    COMPLETE_SESSION = "complete_session"


class ActionDecision(StrEnum):
    AUTHORIZED = "authorized"
    REJECTED = "rejected"


class ExecutionStatus(StrEnum):
    NOT_STARTED = "not_started"
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def in_flight(self) -> bool:
        return self in (ExecutionStatus.QUEUED, ExecutionStatus.RUNNING)


class CommitStatus(StrEnum):
    """A commit is one atomic append, so there is no state between these two."""

    COMMITTED = "committed"
    FAILED = "failed"


class EvaluationRunStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


class EvaluationStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


class Transition(StrEnum):
    PASS = "pass"
    RETRY = "retry"
    ROLLBACK = "rollback"
    HUMAN_ESCALATION = "human_escalation"


class CampaignStatus(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"
