"""An evaluator's judgement of task results."""

from typing import Literal

from qubitune.model.record import Record
from qubitune.model.statuses import EvaluationRunStatus, EvaluationStatus, FitReliability

STATISTICAL_EVALUATOR = "statistical"
MODEL_PREFIX = "model:"


class Assessment(Record):
    status: str
    fit_reliability: FitReliability
    suggested_range: tuple[float, float] | None = None
    reason: str = ""


class Exchange(Record):
    """What a model was shown, and what it said."""

    model: str
    prompt_sha256: str
    figure_sha256: str
    knowledge_sha256: str
    answer: str | None = None


class Evaluation(Record):
    evaluation_id: str
    action_id: str
    task_id: str
    status: EvaluationStatus
    assessment: Assessment | None = None
    error: str | None = None
    abstained: bool = False
    """There was no figure to judge, so the assessment is the task's own."""
    exchange: Exchange | None = None


class EvaluationRun(Record):
    run_id: str
    trigger: Literal["single", "bulk"]
    evaluator: str
    shadow: bool = False
    """It is only recorded: it steers nothing and vetoes nothing."""
    status: EvaluationRunStatus
    evaluations: tuple[Evaluation, ...]
    skipped: dict[str, str] = {}
    """Why a task id was left out."""
