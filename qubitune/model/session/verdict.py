"""A person's judgement of a result, and how evaluators compare with it."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from qubitune.model.record import Record
from qubitune.model.session.evaluation import Evaluation
from qubitune.model.statuses import SUCCESS
from qubitune.model.values.stored import Mark

OTHER = "OTHER"
"""A fault for which the task has no status."""
PEOPLE = "people"


class VerdictRequest(Record):
    agrees: bool = Field(strict=True)
    status: str | None = Field(default=None, max_length=200)
    """The right status, when the person disagrees."""
    note: str = Field(default="", max_length=2000)

    @model_validator(mode="after")
    def _agrees_or_corrects(self) -> Self:
        if self.agrees == (self.status is not None):
            raise ValueError("either agree, or disagree and give the right status")
        return self


class Verdict(Record):
    evaluation_id: str | None
    """None for a verdict on the task's own diagnosis."""
    action_id: str
    task_id: str
    task_name: str
    qid: str
    agrees: bool
    status: str
    note: str
    by: str
    at: datetime
    marked_suspect: tuple[str, ...] = ()

    @property
    def rejects(self) -> bool:
        return self.status != SUCCESS

    @property
    def mark(self) -> Mark:
        return Mark(cause="verdict", reason=f"was rejected by {self}", at=self.at)

    def __str__(self) -> str:
        return f"{self.by}: {self.status}" + f" ({self.note})" * bool(self.note)


class Opinion(Evaluation):
    """An evaluation, with who made it."""

    evaluator: str
    shadow: bool


class Review(Record):
    """One result, and all that has been said of it, oldest first."""

    action_id: str
    task_id: str
    task_name: str
    qid: str
    simulated: bool
    status: str
    reason: str
    committed: tuple[str, ...]
    """The parameters that were committed from it."""
    evaluations: tuple[Opinion, ...]
    verdicts: tuple[Verdict, ...]


class Agreement(Record):
    """Two judges, on the results of one task that both have judged."""

    task_name: str
    judge: str
    reference: str
    results: int
    agreement: float
    kappa: float | None
    """Cohen's. It has no value if both always gave one and the same status."""
    confusion: dict[str, dict[str, int]]
    """Counts by the reference's status, then by the judge's."""


class RejectedCommit(Record):
    verdict: Verdict
    parameters: tuple[str, ...]
    still_stored: tuple[str, ...]


class AgreementReport(Record):
    chip: str
    simulated: bool
    results: int
    results_with_verdict: int
    unanswered: dict[str, int]
    """By evaluator, the results that it was asked about and gave no usable answer for."""
    agreements: tuple[Agreement, ...]
    rejected_commits: tuple[RejectedCommit, ...]
