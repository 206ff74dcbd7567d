"""A stretch of a target's history, in only the detail that a plot of its values needs.

Each record repeats all of the target's values, so a stretch's outline is a tenth of its size.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

DOUBT = 3
"""Its place in a point."""


class Outline(TypedDict):
    """Of one parameter: each value that stood during the stretch, oldest first."""

    first_revision: int
    last_revision: int
    points: list[list[Any]]
    """[time, value, error, a person's objection, origin, whether a revert put it back]."""
    action_ids: list[str | None]


class _Mark(TypedDict):
    cause: str
    reason: str


class _Value(TypedDict):
    """Of a `StoredValue`, with its time as it was recorded."""

    value: float
    error: NotRequired[float | None]
    revision: int
    origin: str
    calibrated_at: NotRequired[str | None]
    action_id: NotRequired[str | None]
    marks: NotRequired[list[_Mark]]


class _Change(TypedDict):
    """Of a `Calibration`, likewise."""

    revision: int
    cause: NotRequired[str]
    at: NotRequired[str | None]
    values: NotRequired[dict[str, _Value]]


def outlines_of(records: Iterable[str]) -> dict[str, Outline]:
    """By parameter, from consecutive records."""
    outlines: dict[str, Outline] = {}
    for change in map(_changes().validate_json, records):
        for name, stored in change.get("values", {}).items():
            revision = stored["revision"]
            if (own := outlines.get(name)) is None:
                own = outlines[name] = Outline(
                    first_revision=revision, last_revision=-1, points=[], action_ids=[]
                )
            if revision != own["last_revision"]:
                own["last_revision"] = revision
                own["points"].append(_point(stored, change))
                own["action_ids"].append(stored.get("action_id"))
            if marks := stored.get("marks"):
                objections = (m["reason"] for m in marks if m["cause"] in ("verdict", "veto"))
                own["points"][-1][DOUBT] = next(objections, None)
    return outlines


def joined(stretches: Iterable[dict[str, Outline]]) -> dict[str, Outline]:
    """Consecutive stretches as one. It uses them up."""
    outlines: dict[str, Outline] = {}
    for stretch in stretches:
        for name, later in stretch.items():
            if (own := outlines.setdefault(name, later)) is later:
                continue
            if later["first_revision"] == own["last_revision"]:
                own["points"][-1][DOUBT] = later["points"].pop(0)[DOUBT]
                own["action_ids"].pop()
            own["points"] += later["points"]
            own["action_ids"] += later["action_ids"]
            own["last_revision"] = later["last_revision"]
    return outlines


def _point(stored: _Value, change: _Change) -> list[Any]:
    is_new = stored["revision"] == change["revision"]
    at = (None if is_new else stored.get("calibrated_at")) or change.get("at")
    is_put_back = is_new and change.get("cause") == "revert"
    return [at, stored["value"], stored.get("error"), None, stored["origin"], is_put_back]


@cache
def _changes() -> TypeAdapter[_Change]:
    return TypeAdapter(_Change)
