"""The options with which `run` and `serve` choose an evaluation model."""

from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.engine.core.evaluator import Evaluator

Model = Annotated[
    str | None, typer.Option("--model", help="A vision-language model that judges each figure.")
]
ModelUrl = Annotated[
    str | None,
    typer.Option(
        "--model-url", help="Its OpenAI-compatible endpoint. A key goes in QUBITUNE_MODEL_KEY."
    ),
]
Shadow = Annotated[
    bool, typer.Option("--shadow", help="Only record the model's answers; it steers nothing.")
]
ModelTimeout = Annotated[
    float | None, typer.Option("--model-timeout", help="Seconds for each answer, if not 120.")
]


def chosen_evaluator(
    model: str | None, url: str | None, shadow: bool, timeout_s: float | None
) -> "Evaluator | None":
    if model is None and url is None and timeout_s is None and not shadow:
        return None
    if model is None or url is None:
        raise BadInputError("an evaluation model needs both --model and --model-url")
    from qubitune.api.evaluator.model_evaluator import ModelEvaluator

    limit = {} if timeout_s is None else {"timeout_s": timeout_s}
    return ModelEvaluator(url, model, shadow=shadow, **limit)
