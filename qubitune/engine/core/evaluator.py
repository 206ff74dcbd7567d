"""What a judge beside the built-in one must provide."""

from typing import NamedTuple, Protocol

from qubitune.model.knowledge import Knowledge
from qubitune.model.session.action import Action
from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR, Assessment, Exchange


class Judgement(NamedTuple):
    """An assessment, or why there is none. With neither, there was nothing to judge."""

    assessment: Assessment | None = None
    error: str | None = None
    exchange: Exchange | None = None


class Evaluator(Protocol):
    """It runs inside the session, so it must pickle and never block."""

    name: str
    timeout_seconds: float
    shadow: bool

    async def assess(self, action: Action, knowledge: Knowledge, raw_data: str) -> Judgement:
        """`raw_data` is where the result's traces are kept."""


def steering_name(evaluator: Evaluator | None) -> str:
    return evaluator.name if evaluator and not evaluator.shadow else STATISTICAL_EVALUATOR
