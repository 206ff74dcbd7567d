"""The watch's page: its recoveries and its log, and the notice of a lapse."""

import math
from bisect import bisect_left

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.engine.records.commit_lookup import session_of
from qubitune.model.chip import target_order
from qubitune.model.parameters import PARAMETERS
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.order import WatchTerms

_EVENTS_SHOWN, _EVENTS_OF_A_TARGET, _RECOVERIES_SHOWN = 25, 8, 20


def watch_notice(campaign_index: CampaignIndex, now_s: float) -> View | None:
    """What every page knows of the watch."""
    store = campaign_index.watch
    if (order := store.order()) is None:
        return None
    is_running = order.on_server and order.status == "running"
    return {
        "id": order.watch_id,
        "running": is_running,
        "lapsing": is_running and store.progress().asked_about_s == order.end_s,
        "lapsed": order.on_server and order.status == "ended",
        # In whole minutes, since every change of it makes an open page read its views again.
        "left_s": is_running and 60 * math.ceil(max(order.end_s - now_s, 0.0) / 60),
        "windows": hash(tuple(each.window_id for each in order.windows)) % 2**32,
    }


def watch_page(campaign_index: CampaignIndex) -> View:
    """What it needs beyond `GET /watch`."""
    return {
        "usual_terms": WatchTerms(),
        "has_log": campaign_index.watch_events > 0,
        "recoveries": [
            {"id": each.campaign_id, "name": each.name, "at": each.submitted_at}
            | {"targets": sorted(each.targets, key=target_order)}
            for each in campaign_index.recoveries[:_RECOVERIES_SHOWN]
        ],
    }


def log_page(
    campaign_index: CampaignIndex, target: str | None, with_routine: bool, before: int | None
) -> View:
    """Newest first. `older` is the `before` of the next page, which new events do not shift."""
    log = campaign_index.watch_log
    places = log.places(target, with_routine)
    end = len(places) if before is None else bisect_left(places, before)
    start = max(end - (_EVENTS_OF_A_TARGET if target else _EVENTS_SHOWN), 0)
    shown = places[start:end]
    return {
        "events": [_event(campaign_index, log.at(place)) for place in reversed(shown)],
        "total": len(places),
        "older": shown[0] if start else None,
    }


def _event(campaign_index: CampaignIndex, event: WatchEvent) -> View:
    sessions = set() if event.result_id else set(map(session_of, event.commit_ids))
    recoveries = (each for each in campaign_index.recoveries if each.session_id in sessions)
    return event.model_dump(include={"kind", "at_s", "target", "reason", "task", "result_id"}) | {
        "by_check": event.watch_id is None,
        "campaign": next((each.campaign_id for each in recoveries), None),
        "changes": [
            (name, event.before.get(name), value, PARAMETERS[name].unit)
            for name, value in event.after.items()
            if name in PARAMETERS
        ],
    }
