"""A qubit's values over time, up to today or to the end of one campaign's work on it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.health import Shown
from qubitune.model.values.stored import StoredValue

_REVISIONS_SHOWN = 500


class _Point(NamedTuple):
    at: datetime | None
    value: float
    error: float | None
    doubt: str | None
    origin: str
    is_put_back: bool


def value_history(
    campaign_index: CampaignIndex, target: str, shown: Mapping[str, Shown], until: datetime | None
) -> View:
    """By parameter, its unit and its points. `shown` has the last word on the newest of them."""
    values = campaign_index.values
    today = campaign_index.stored(target)
    last = today.revision
    if until and today.at and today.at > until:
        last = bisect_right(range(1, last), until, key=lambda n: values.at(target, n).at or until)
    start = max(last - _REVISIONS_SHOWN, 0)
    changes = values.history(target, start, last - start) if last else []
    # By parameter and revision, when it was written and the value with all its later marks.
    found: dict[str, dict[int, tuple[datetime | None, StoredValue]]] = defaultdict(dict)
    for change in changes:
        for name, stored in change.values.items():
            at = change.at if stored.revision == change.revision else stored.calibrated_at
            earlier = found[name].get(stored.revision)
            found[name][stored.revision] = earlier[0] if earlier else at or change.at, stored

    reverts = {change.revision for change in changes if change.cause == "revert"}

    def point(name: str, at: datetime | None, stored: StoredValue) -> _Point:
        present = today.values.get(name)
        stands = present and present.revision == stored.revision
        doubt = present.doubt if present and stands else _rejection(campaign_index, stored)
        return _Point(
            at, stored.value, stored.error, doubt, stored.origin, stored.revision in reverts
        )

    history = {}
    for name, newest in changes[-1].values.items() if changes else ():
        points = [point(name, *each) for each in found[name].values()]
        if name in shown and shown[name].value == newest.value:
            points[-1] = points[-1]._replace(doubt=shown[name].doubt)
        history[name] = {"unit": newest.unit, "remark": newest.remark, "points": points}
    return history


def _rejection(campaign_index: CampaignIndex, replaced: StoredValue) -> str | None:
    """A verdict may come after the value was replaced, and then leaves no mark on it."""
    marks = [mark for mark in replaced.marks if mark.cause in ("verdict", "veto")]
    return marks[0].reason if marks else campaign_index.rejection(replaced.action_id)
