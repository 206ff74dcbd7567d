"""A target's values over days: what the watch read, what was stored, and what the spec allows.

Times are on the watch's clock.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.model import parameters as p
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading
from qubitune.model.watch.spec import Spec
from qubitune.watch.drifting import DRIFTING
from qubitune.watch.steps import PROBE, STEP_OF
from qubitune.watch.verdict import greatest_errors

_PLOTTED = (
    *(p.QUBIT_FREQUENCY, p.DRAG_HPI_AMPLITUDE, p.DRAG_PI_AMPLITUDE, p.T1),
    *(
        p.AVERAGE_READOUT_FIDELITY,
        p.AVERAGE_GATE_FIDELITY,
        p.ZX90_GATE_FIDELITY,
        p.CZ_GATE_FIDELITY,
    ),
)
SLICES = 150
"""Of the time axis. Each is about as wide as a point of a plot."""
# A reading holds ten digits of the stored value.
_SAME_WITHIN = 1e-9


class Point(NamedTuple):
    at_s: float
    value: float
    error: float
    stored: float | None
    is_probe: bool


class Level(NamedTuple):
    """What was stored from then on."""

    at_s: float
    value: float
    cause: str
    """`watch` for its commit, `other` for anyone else's, and empty for the first."""
    result_id: str | None = None


def readings_page(
    campaign_index: CampaignIndex, target: str, span_s: float, until_s: float | None, now_s: float
) -> View:
    """The `span_s` up to `until_s` or now, or as much of it as the watch has seen."""
    store = campaign_index.watch
    if not (count := store.count_readings(target)):
        return {"series": None}

    def time_of(place: int) -> float:
        return store.readings(target, place, 1)[0].at_s

    order, stored = store.order(), campaign_index.stored(target)
    spec = order.spec_of(target) if order and target in order.revisions else None
    first_s = min(time_of(0), order.start_s) if order and spec else time_of(0)
    now_s = max(now_s, time_of(count - 1))
    end_s = now_s if until_s is None else min(max(until_s, first_s + span_s), now_s)
    start_s = max(end_s - span_s, first_s)
    first = bisect_left(range(count), start_s, key=time_of)
    last = count if end_s == now_s else bisect_left(range(count), end_s, key=time_of)
    readings = store.readings(target, first, last - first)
    commits = _commits_since(campaign_index, target, start_s)
    seen = store.memory(target).seen

    def slice_of(at_s: float) -> int:
        return min(int((at_s - start_s) / (end_s - start_s or 1.0) * SLICES), SLICES - 1)

    series = []
    for name in (each.name for each in _PLOTTED if each.name in stored.values):
        present, points = stored.values[name], _points(name, readings)
        is_known = name in seen and seen[name].revision == present.revision
        today = Level(seen[name].measured_s if is_known else now_s, present.value, "other")
        levels = _levels(name, points, commits, today, (start_s, end_s, now_s))
        tasks = STEP_OF[name].task, PROBE.task if name in DRIFTING else None
        failed = {
            slice_of(each.at_s): (each.at_s, each.task, each.result_id)
            for each in readings
            if not each.values and each.task in tasks
        }
        series.append(
            {"name": name, "unit": present.unit, "stored": present.value, "read": len(points)}
            | {"points": thinned(points, slice_of), "failed": list(failed.values())}
            | {"levels": [(*each, *_allowed(name, each.value, spec)) for each in levels]}
        )
    return {
        "series": series,
        "last_failed": next((each.result_id for each in readings[::-1] if not each.values), None),
        "start_s": start_s,
        "end_s": end_s,
        "has_earlier": start_s > first_s,
        "has_later": end_s < now_s,
    }


def thinned(points: Sequence[Point], slice_of: Callable[[float], int]) -> list[Point]:
    """Every full measurement, and of the probes in each slice of time the lowest, the highest and
    the furthest from the stored value."""
    kept = {point for point in points if not point.is_probe}
    probes = (point for point in points if point.is_probe)
    for _, group in groupby(probes, lambda point: slice_of(point.at_s)):
        own = sorted(group, key=lambda point: point.value)
        furthest = max(own, key=lambda point: abs(point.value - (point.stored or point.value)))
        kept.update(own if len(own) <= 3 else (own[0], own[-1], furthest))
    return sorted(kept, key=lambda point: point.at_s)


def _points(name: str, readings: Iterable[Reading]) -> list[Point]:
    return [
        Point(r.at_s, *r.values[name], r.stored.get(name), r.task == PROBE.task)
        for r in readings
        if name in r.values
    ]


def _commits_since(campaign_index: CampaignIndex, target: str, start_s: float) -> list[WatchEvent]:
    """Also those after the span, since the first of them says what was stored within it."""
    log = campaign_index.watch_log
    places = log.places(target)
    first = bisect_left(places, start_s, key=lambda place: log.at(place).at_s)
    return [event for event in map(log.at, places[first:]) if event.after]


def _levels(
    name: str,
    points: Sequence[Point],
    commits: Sequence[WatchEvent],
    today: Level,
    times_s: tuple[float, float, float],
) -> list[Level]:
    """Only the watch's commits have a time on its clock. Another stands where it was first seen."""
    start_s, end_s, now_s = times_s
    sightings = [Level(each.at_s, each.stored, "other") for each in points if each.stored]
    for commit in (each for each in commits if name in each.after):
        if name in commit.before:
            sightings.append(Level(commit.at_s, commit.before[name], "other"))
        sightings.append(Level(commit.at_s, commit.after[name], "watch", commit.result_id))
    sightings.sort(key=lambda each: each.at_s)
    last_s = sightings[-1].at_s if sightings else start_s
    sightings.append(today._replace(at_s=min(max(today.at_s, last_s), now_s)))
    levels = [Level(start_s, sightings[0].value, "")]
    for each in sightings:
        has_moved = abs(each.value - levels[-1].value) > _SAME_WITHIN * abs(each.value)
        if each.at_s <= end_s and (has_moved or each.cause == "watch"):
            levels.append(each)
    return levels


def _allowed(name: str, stored: float, spec: Spec | None) -> tuple[float | None, float | None]:
    """The lowest and the highest true value that is in spec."""
    if spec and (kind := DRIFTING.get(name)) and kind.is_in_spec:
        middle, limit = kind.scaled(stored)[0], kind.limit(spec, {name: stored})
        return kind.unscaled(middle - limit), kind.unscaled(middle + limit)
    if spec and (greatest := greatest_errors(spec).get(name)):
        return 1 - greatest[1], None
    return None, None
