"""Which needs are met next. A wave is a set of targets that can all play at once, or joined."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from qubitune.model.chip import is_coupling, qubits_of, target_order
from qubitune.model.watch.order import HOUR_S, WatchOrder, WatchProgress
from qubitune.watch.allowance import left_s, most_credit_s, next_edge_s, offered_s, room_s
from qubitune.watch.needs import Need, Rank
from qubitune.watch.steps import PROBE

# A task adds rounds as it needs them, so it starts only with this many times its usual time.
_MARGIN = 2.5
# A rider may take a little longer than what it rides with.
_LONGEST_RIDER = 1.3
# By rank, the hours' share that must be left over for more urgent work.
_RESERVE_H = {Rank.REPAIR: 0.0, Rank.PROBE: 0.05, Rank.UPKEEP: 0.5}
_SHARE = "its share of the time"


class Wave(NamedTuple):
    needs: tuple[Need, ...] = ()
    allowed_s: float = 0.0
    """For each of them."""
    next_s: float = 0.0
    """With no needs: when to look again."""
    waits_for: str = ""


class Wiring(NamedTuple):
    rivals: Mapping[str, Collection[str]]
    """By target, those that it conflicts with."""
    overlapping: bool
    """False: the driver may take a wave's jobs one after another."""
    probed_together: Mapping[str, Collection[str]] = {}
    """By qubit, the rivals whose probes can be joined with its own."""

    def mates(self, need: Need) -> Collection[str]:
        is_probe = need.step == PROBE and not need.recovers
        return self.probed_together.get(need.target, ()) if is_probe else ()

    def joins(self, one: Need, other: Need) -> bool:
        return one.target in self.mates(other) and other.target in self.mates(one)


def next_wave(
    needs: Iterable[Need],
    wiring: Wiring,
    order: WatchOrder,
    progress: WatchProgress,
    barred: Mapping[str, str],
) -> Wave:
    """The most urgent need that is due, with all that can play beside it at no further cost.

    `barred` says by target why it must be left alone.
    """
    now_s, waits_for = progress.at_s, ""
    next_s, ready, rooms_s = next_edge_s(order, now_s), [], {}
    for need in _in_turn(list(needs)):
        if need.rides_from_s > now_s:
            next_s = min(next_s, need.due_s)
            continue
        rooms_s[need.target], is_offered = _room_s(need.target, wiring, order, now_s)
        why = barred.get(need.target)
        if why is None and rooms_s[need.target] < _wanted_s(need, order):
            why = "a window" if order.windows or order.terms.only_when_offered else ""
        # To save up for what it can never pay would keep all cheaper work waiting until the end.
        if why is None and _wanted_s(need, order) > left_s(order, progress):
            why = _SHARE
        if why is None:
            ready.append(need._replace(due_s=min(need.due_s, now_s)) if is_offered else need)
        elif need.due_s <= now_s:
            waits_for = waits_for or why
        if need.due_s > now_s:
            next_s = min(next_s, need.due_s)
    ready.sort(key=lambda need: _urgency(need, now_s))
    if not ready or ready[0].due_s > now_s:
        return Wave(next_s=next_s, waits_for=waits_for)
    leader = ready[0]
    spare_s = progress.credit_s - _reserve_s(leader.rank, order, now_s)
    wanted_s = _wanted_s(leader, order)
    # A probe that went as soon as it could be paid for would leave no credit for its mates.
    with_mates_s = (1 + len(wiring.mates(leader))) * wanted_s
    if with_mates_s <= min(most_credit_s(order), left_s(order, progress)) / 2:
        wanted_s = with_mates_s
    if (lacking_s := wanted_s - spare_s) > 0:
        next_s = min(next_s, now_s + lacking_s / order.terms.share + 1.0)
        return Wave(next_s=next_s, waits_for=_SHARE)
    allowed_s = min(spare_s, rooms_s[leader.target])
    return _filled(ready, wiring, allowed_s, rooms_s)


def _in_turn(needs: list[Need]) -> list[Need]:
    """A coupling waits while one of its qubits is under repair, since it would be undone."""
    unsound = {need.target for need in needs if need.rank is Rank.REPAIR or need.recovers}
    return [
        need
        for need in needs
        if not is_coupling(need.target) or unsound.isdisjoint(qubits_of(need.target))
    ]


def _urgency(need: Need, now_s: float) -> tuple[object, ...]:
    worth = need.worth(now_s) if math.isfinite(need.since_s) else math.inf
    # The sort is stable, so one target's steps keep their order.
    return need.due_s > now_s, need.rank, -worth, target_order(need.target)


def _wanted_s(need: Need, order: WatchOrder) -> float:
    return min(_MARGIN * need.seconds, most_credit_s(order) / 2)


def _reserve_s(rank: Rank, order: WatchOrder, now_s: float) -> float:
    return order.terms.share * min(_RESERVE_H[rank] * HOUR_S, (order.end_s - now_s) / 2)


def _room_s(target: str, wiring: Wiring, order: WatchOrder, now_s: float) -> tuple[float, bool]:
    """For how long it may play, and whether the lab has offered that time."""
    if not order.windows:
        return 0.0 if order.terms.only_when_offered else order.end_s - now_s, False
    unrefused_s = room_s(order, [target, *wiring.rivals[target]], now_s)
    offer_s = offered_s(order, qubits_of(target), now_s)
    return min(unrefused_s, offer_s) if order.terms.only_when_offered else unrefused_s, offer_s > 0


def _filled(
    ready: list[Need], wiring: Wiring, allowed_s: float, rooms_s: Mapping[str, float]
) -> Wave:
    """Mates are allowed for as if they took turns, since only the lock knows that they will not."""
    leader, *others = ready
    chosen = {leader.target: leader}
    longest_s, is_summed = leader.seconds, leader.recovers or not wiring.overlapping
    turns, crowds = 1, Counter(wiring.rivals[leader.target])
    for need in others:
        is_alike = need.recovers == leader.recovers and (
            not need.recovers or need.key == leader.key
        )
        # Steps of one rank would each need a wave anyway, so the long ones share one.
        is_peer = need.rank is leader.rank is not Rank.PROBE
        is_free = is_peer or need.seconds <= _LONGEST_RIDER * leader.seconds
        if need.target in chosen or not (is_alike and is_free):
            continue
        rivals = [chosen[each] for each in wiring.rivals[need.target] if each in chosen]
        if not all(wiring.joins(need, rival) for rival in rivals):
            continue
        most_rivals = max([len(rivals), *(crowds[rival.target] + 1 for rival in rivals)])
        turns_with = len(chosen) + 1 if is_summed else max(turns, most_rivals + 1)
        wanted_s = _MARGIN * max(longest_s, need.seconds) * turns_with
        if wanted_s <= min(allowed_s, rooms_s[need.target]):
            chosen[need.target], turns = need, turns_with
            crowds.update(wiring.rivals[need.target])
            longest_s = max(longest_s, need.seconds)
            allowed_s = min(allowed_s, rooms_s[need.target])
    return Wave(tuple(chosen.values()), allowed_s / turns)
