"""A qubit's values over time, up to today or to the end of one campaign's work on it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.health import Shown
from qubitune.ledger.value_outlines import ValueOutline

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
    start = max(last - _REVISIONS_SHOWN, 0)
    # By parameter and revision, when it was written and the value with all its later marks.
    times: dict[str, dict[int, str | None]] = defaultdict(dict)
    found: dict[str, dict[int, ValueOutline]] = defaultdict(dict)
    reverts = set()
    for change in values.outlines(target, start, last - start):
        if change.get("cause") == "revert":
            reverts.add(change["revision"])
        for name, stored in change.get("values", {}).items():
            if (revision := stored["revision"]) not in (own := found[name]):
                earlier = None if revision == change["revision"] else stored.get("calibrated_at")
                times[name][revision] = earlier or change.get("at")
            own[revision] = stored

    history = {}
    for name, newest in values.at(target, last).values.items():
        own = found[name]
        doubts = {revision: _rejection(campaign_index, each) for revision, each in own.items()}
        if present := today.values.get(name):
            doubts[present.revision] = present.doubt
        if name in shown and shown[name].value == newest.value:
            doubts[next(reversed(own))] = shown[name].doubt
        points = [
            (at, each["value"], each.get("error"), doubts[n], each["origin"], n in reverts)
            for (n, each), at in zip(own.items(), times[name].values(), strict=True)
        ]
        history[name] = {"unit": newest.unit, "remark": newest.remark, "points": points}
    return history


def _rejection(campaign_index: CampaignIndex, replaced: ValueOutline) -> str | None:
    """A verdict may come after the value was replaced, and then leaves no mark on it."""
    for mark in replaced.get("marks", ()):
        if mark.cause in ("verdict", "veto"):
            return mark.reason
    return campaign_index.rejection(replaced.get("action_id"))
