"""Writing a set of candidates."""

from datetime import datetime

from pydantic import Field

from qubitune.model.record import Record
from qubitune.model.session.action import Candidate, Request
from qubitune.model.statuses import CommitStatus


class CandidateRef(Record):
    """Points at a recorded result. No caller ever supplies a value."""

    action_id: str
    task_id: str
    parameter_name: str


class CommitRequest(Request):
    candidates: tuple[CandidateRef, ...] = Field(min_length=1, max_length=100)


class Refusal(Record):
    parameter_name: str
    reason: str
    stale: bool = False
    """Measuring it again may cure this."""
    moved_input: str | None = None


class Commit(Record):
    commit_id: str
    session_id: str
    request: CommitRequest
    qid: str
    status: CommitStatus
    candidates: tuple[Candidate, ...]
    refusals: tuple[Refusal, ...]
    before: dict[str, float | None]
    committed_by: str
    state_version_before: int
    created_at: datetime

    @property
    def refusal(self) -> str:
        """For one that failed: why, and what would cure it."""
        advice = "".join(
            f". Measure {each.parameter_name} again, after {each.moved_input}"
            for each in self.refusals
            if each.moved_input
        )
        return f"nothing was committed: {self.reason}{advice}"

    @property
    def reason(self) -> str:
        refused = (f"{item.parameter_name} {item.reason}" for item in self.refusals)
        return "; ".join(refused) or "every candidate passed its gates again"
