"""How much chip time the watch may spend, and when the lab lets it."""

import math
from collections.abc import Collection

from qubitune.model.watch.order import HOUR_S, WatchOrder, WatchProgress

# It may draw an hour's share ahead, though never past its end, so that it can start at once.
_AHEAD_S = HOUR_S
# Time that it leaves unused is saved for four hours, or until it would pay for a recovery.
_SAVED_S, _LEAST_SAVED_S = 4 * HOUR_S, 120.0


def most_credit_s(order: WatchOrder) -> float:
    return max(order.terms.share * _SAVED_S, _LEAST_SAVED_S)


def earned(order: WatchOrder, progress: WatchProgress, now_s: float) -> WatchProgress:
    to_s = max(min(now_s + _AHEAD_S, order.end_s), progress.earned_to_s)
    credit_s = progress.credit_s + order.terms.share * (to_s - progress.earned_to_s)
    changes = {"at_s": now_s, "earned_to_s": to_s, "credit_s": min(credit_s, most_credit_s(order))}
    return progress.model_copy(update=changes)


def charged(progress: WatchProgress, seconds: float) -> WatchProgress:
    changes = {"credit_s": progress.credit_s - seconds, "spent_s": progress.spent_s + seconds}
    return progress.model_copy(update=changes)


def left_s(order: WatchOrder, progress: WatchProgress) -> float:
    """All that it can still spend before its end."""
    return progress.credit_s + order.terms.share * max(order.end_s - progress.earned_to_s, 0.0)


def room_s(order: WatchOrder, qubits: Collection[str], now_s: float) -> float:
    """For how long from now the lab lets it use hardware that these qubits share."""
    windows = [
        each
        for each in order.windows
        if each.end_s > now_s and (each.targets is None or set(each.targets) & set(qubits))
    ]
    refused_s = min((each.start_s for each in windows if each.kind == "refuse"), default=math.inf)
    return max(min(refused_s, order.end_s) - now_s, 0.0)


def offered_s(order: WatchOrder, qubits: Collection[str], now_s: float) -> float:
    """For how long from now all of these qubits are offered."""

    def until_s(qubit: str) -> float:
        end_s = now_s
        for each in sorted(order.windows, key=lambda window: window.start_s):
            covers = each.targets is None or qubit in each.targets
            if each.kind == "offer" and covers and each.start_s <= end_s:
                end_s = max(end_s, each.end_s)
        return end_s

    return min(map(until_s, qubits)) - now_s


def next_edge_s(order: WatchOrder, now_s: float) -> float:
    """When a window next opens or closes, or else the watch ends."""
    edges_s = (edge_s for each in order.windows for edge_s in (each.start_s, each.end_s))
    return min([order.end_s, *(edge_s for edge_s in edges_s if edge_s > now_s)])
