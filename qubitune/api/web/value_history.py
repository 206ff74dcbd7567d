"""A qubit's values over time, up to today or to the end of one campaign's work on it."""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import datetime

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.health import Shown
from qubitune.ledger.value_outlines import DOUBT

_REVISIONS_SHOWN = 500


def value_history(
    campaign_index: CampaignIndex, target: str, shown: Mapping[str, Shown], until: datetime | None
) -> View:
    """By parameter, its unit and its points. `shown` has the last word on the newest of them.

    A point is [time, value, error, doubt, origin, whether a revert put it back].
    """
    values = campaign_index.values
    today = campaign_index.stored(target)
    last = today.revision
    if until and today.at and today.at > until:
        last = bisect_right(range(1, last), until, key=lambda n: values.at(target, n).at or until)
    if not last:
        return {}
    outlines = values.outlines(target, max(last - _REVISIONS_SHOWN, 0), last)
    history = {}
    for name, newest in values.at(target, last).values.items():
        points = outlines[name]["points"]
        # A verdict may come after the value was replaced, and then leaves no mark on it.
        if campaign_index.verdicts:
            for point, action_id in zip(points, outlines[name]["action_ids"], strict=True):
                point[DOUBT] = point[DOUBT] or campaign_index.rejection(action_id)
        if (present := today.values.get(name)) and present.revision == newest.revision:
            points[-1][DOUBT] = present.doubt
        if name in shown and shown[name].value == newest.value:
            points[-1][DOUBT] = shown[name].doubt
        history[name] = {"unit": newest.unit, "remark": newest.remark, "points": points}
    return history
