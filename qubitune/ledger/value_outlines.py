"""A target's record, read only as far as a plot of its values needs.

Each record repeats all of the target's values, and to build and judge them takes ten times as long.
"""

from functools import cache
from typing import NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from qubitune.model.values.stored import Mark


class ValueOutline(TypedDict):
    """Of a `StoredValue`, with its time as it was recorded."""

    value: float
    error: NotRequired[float | None]
    revision: int
    origin: str
    calibrated_at: NotRequired[str | None]
    action_id: NotRequired[str | None]
    marks: NotRequired[list[Mark]]


class Outline(TypedDict):
    """Of a `Calibration`, likewise."""

    revision: int
    cause: NotRequired[str]
    at: NotRequired[str | None]
    values: NotRequired[dict[str, ValueOutline]]


def outline_of(record: str) -> Outline:
    return _outlines().validate_json(record)


@cache
def _outlines() -> TypeAdapter[Outline]:
    return TypeAdapter(Outline)
