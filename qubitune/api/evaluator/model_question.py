"""What a vision-language model is asked about a result, and how its answer is read."""

import re
from typing import Annotated, Any

from pydantic import Field, ValidationError

from qubitune.model.knowledge import Knowledge
from qubitune.model.record import Number, Record
from qubitune.model.session.evaluation import Assessment
from qubitune.model.statuses import SUCCESS, FitReliability

_LONGEST_REASON = 500


class _Answer(Record):
    status: str
    fit_reliability: FitReliability
    suggested_range: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    reason: str = ""


def prompt_of(knowledge: Knowledge) -> str:
    """It depends on the task's page alone, so it cannot give a fitted value away.

    What follows from each status is left out too, so that the model reports and does not plan.
    """
    intro, *sections = re.split(r"^## +", knowledge.text, flags=re.MULTILINE)
    expected = [s.partition("\n")[2] for s in sections if s.lower().startswith("expected plot")]
    statuses = {SUCCESS: "a good result", **knowledge.failures}
    parts = (
        "The figure shows a calibration measurement on a superconducting qubit. Dots are data, "
        "and a line is a fit.",
        intro,
        *expected,
        "Statuses:\n" + "\n".join(f"- {name}: {looks}" for name, looks in statuses.items()),
        "Answer with one JSON object and nothing else. Its keys:\n"
        '- "status": the one status above that describes the figure\n'
        '- "fit_reliability": "reliable" if the lines follow the dots, "unreliable" if they do '
        'not, "no_fit" if there is no line\n'
        '- "suggested_range": [low, high] in the unit of the x axis if another sweep would help, '
        "else null\n"
        '- "reason": one sentence on what you see',
    )
    return "\n\n".join(filter(None, map(str.strip, parts)))


def answer_format(knowledge: Knowledge) -> dict[str, Any]:
    """A server that heeds this can give no other status. The answer is checked all the same."""
    properties = {
        "status": {"type": "string", "enum": [SUCCESS, *knowledge.failures]},
        "fit_reliability": {"type": "string", "enum": list(FitReliability)},
        "suggested_range": {"type": ["array", "null"], "items": {"type": "number"}},
        "reason": {"type": "string"},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "assessment", "strict": True, "schema": schema},
    }


def read_answer(text: str, knowledge: Knowledge) -> Assessment:
    """Raises `ValueError` rather than guess what a malformed answer meant."""
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL)
    try:
        answer = _Answer.model_validate_json(fenced[1] if fenced else text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(": ".join((*map(str, first["loc"][:1]), first["msg"]))[:200]) from None
    if answer.status not in (SUCCESS, *knowledge.failures):
        raise ValueError(f"{knowledge.name} has no status {answer.status[:50]!r}")
    span = answer.suggested_range
    if span and span[0] >= span[1]:
        raise ValueError("suggested_range: its ends are not in order")
    reason = "".join(c if c.isprintable() else " " for c in answer.reason[:_LONGEST_REASON])
    return Assessment(
        status=answer.status,
        fit_reliability=answer.fit_reliability,
        suggested_range=(span[0], span[1]) if span else None,
        reason=reason,
    )
