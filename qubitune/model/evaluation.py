"""An evaluator's judgement of task results."""

from typing import Literal

from qubitune.model.record import Record
from qubitune.model.statuses import EvaluationRunStatus, EvaluationStatus, FitReliability


class Assessment(Record):
    status: str
    fit_reliability: FitReliability
    suggested_range: tuple[float, float] | None = None
    reason: str = ""


class Evaluation(Record):
    evaluation_id: str
    action_id: str
    task_id: str
    status: EvaluationStatus
    assessment: Assessment | None = None
    error: str | None = None


class EvaluationRun(Record):
    run_id: str
    trigger: Literal["single", "bulk"]
    evaluator: str
    status: EvaluationRunStatus
    evaluations: tuple[Evaluation, ...]
    skipped: dict[str, str] = {}
    """Why a task id was left out."""
