"""The options with which `run` and `serve` choose an evaluation model."""

from typing import TYPE_CHECKING, Annotated, Any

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
ModelTemperature = Annotated[
    str | None,
    typer.Option("--model-temperature", help="A number if not 0, or `none` to leave it out."),
]


def chosen_evaluator(
    model: str | None,
    url: str | None,
    shadow: bool,
    timeout_s: float | None,
    temperature: str | None,
) -> "Evaluator | None":
    if model is None and url is None and timeout_s is None and temperature is None and not shadow:
        return None
    if model is None or url is None:
        raise BadInputError("an evaluation model needs both --model and --model-url")
    from qubitune.api.evaluator.model_evaluator import ModelEvaluator

    given: dict[str, Any] = {} if timeout_s is None else {"timeout_s": timeout_s}
    if temperature is not None:
        try:
            given["temperature"] = None if temperature.lower() == "none" else float(temperature)
        except ValueError:
            raise BadInputError("--model-temperature: must be a number, or none") from None
    return ModelEvaluator(url, model, shadow=shadow, **given)
