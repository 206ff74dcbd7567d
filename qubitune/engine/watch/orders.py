"""Placing and changing a watch's order. The watch reads it again before each wave."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.gates.grants.authorise import require_operator
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import BadInputError, ConflictError, NotFoundError, Problem
from qubitune.model.grant import MAX_EXPIRY_SECONDS, Caller
from qubitune.model.watch.events import WatchEvent, WatchEventKind
from qubitune.model.watch.order import HOUR_S, MAX_SIMULATED_HOURS, WatchOrder, WatchTerms, Window
from qubitune.model.watch.spec import Spec

MAX_WINDOWS = 1000


def require_bounded(hours: float, is_virtual: bool) -> None:
    most = MAX_SIMULATED_HOURS if is_virtual else MAX_EXPIRY_SECONDS / HOUR_S
    if not 0 < hours <= most:
        advice = f"must be above 0, and a grant lasts at most {most:g} h; renew it before it lapses"
        raise BadInputError([Problem("hours", advice)])


async def place(
    host: Host,
    terms: WatchTerms,
    specs: Mapping[str, Spec],
    caller: Caller,
    now_s: float,
    on_server: bool = False,
    folder: str | None = None,
) -> WatchOrder:
    """It replaces a command's watch that was cut off, since no process can be running that."""
    require_operator(caller, "order a watch")
    config = host.host_config
    require_bounded(terms.hours, config.virtual_clock)
    if not specs:
        raise BadInputError([Problem("targets", "select nothing to watch")])
    usual = terms.spec.for_the_chip
    order = WatchOrder(
        watch_id=f"k-{secrets.token_hex(6)}",
        terms=terms,
        revisions={target: host.values.revision(target) for target in specs},
        spec=usual,
        own_specs={target: spec for target, spec in specs.items() if spec != usual},
        approved_by=caller.name,
        approved_at=now(),
        simulated=config.simulated,
        on_server=on_server,
        folder=folder,
        start_s=now_s,
        end_s=now_s + terms.hours * HOUR_S,
        drift_at_start_s=(await retry_briefly(host.lock.clock)).drift_s,
    )

    def change(earlier: WatchOrder | None) -> tuple[WatchOrder, list[WatchEvent]]:
        if earlier and earlier.status == "running" and earlier.on_server and now_s < earlier.end_s:
            raise ConflictError("a server's watch stands on this chip; stop or renew it first")
        reason = f"{caller.name} grants {terms.share * 100:g} % of {terms.hours:g} h"
        # The lab's circuits keep their times, whichever watch has the chip.
        windows = earlier.windows_after(now_s) if earlier and on_server else ()
        started = _event("started", order, now_s, reason)
        return order.model_copy(update={"windows": windows}), [started]

    return WatchStore(host.ledger, config.hardware_id).change_order(change)


def renew(
    store: WatchStore, hours: float, caller: Caller, now_s: float, is_virtual: bool
) -> WatchOrder:
    """It then ends `hours` from now, under the same terms."""
    require_operator(caller, "renew a watch")
    require_bounded(hours, is_virtual)
    reason = f"{caller.name} grants {hours:g} h from now"
    changes = {"end_s": now_s + hours * HOUR_S, "approved_by": caller.name, "approved_at": now()}
    return _changed(store, changes, "renewed", reason, now_s)


def stop(store: WatchStore, reason: str, caller: Caller, now_s: float) -> WatchOrder:
    require_operator(caller, "stop a watch")
    why = f"by {caller.name}" + f": {reason}" * bool(reason)
    return _changed(store, {"status": "stopped", "end_s": now_s}, "stopped", why, now_s)


def end_if_due(store: WatchStore, now_s: float) -> WatchOrder:
    def change(order: WatchOrder | None) -> tuple[WatchOrder, list[WatchEvent]]:
        assert order
        if order.status != "running" or now_s < order.end_s:
            return order, []
        ended = order.model_copy(update={"status": "ended"})
        return ended, [_event("ended", order, now_s, "its grant has lapsed")]

    return store.change_order(change)


def add_window(
    store: WatchStore,
    kind: Literal["offer", "refuse"],
    span_s: tuple[float, float],
    targets: Sequence[str] | None,
    reason: str,
    caller: Caller,
    now_s: float,
) -> Window:
    """Those that have passed are dropped."""
    window = Window(
        window_id=f"n-{secrets.token_hex(6)}",
        kind=kind,
        start_s=span_s[0],
        end_s=span_s[1],
        targets=None if targets is None else tuple(targets),
        by=caller.name,
        reason=reason,
    )

    def with_it(order: WatchOrder) -> tuple[Window, ...]:
        if len(kept := order.windows_after(now_s)) >= MAX_WINDOWS:
            raise ConflictError(f"a watch holds at most {MAX_WINDOWS} windows that have not passed")
        return (*kept, window)

    _change_windows(store, with_it)
    return window


def remove_window(store: WatchStore, window_id: str) -> None:
    def without_it(order: WatchOrder) -> tuple[Window, ...]:
        kept = tuple(each for each in order.windows if each.window_id != window_id)
        if kept == order.windows:
            raise NotFoundError(f"the watch has no window {window_id}")
        return kept

    _change_windows(store, without_it)


def _change_windows(store: WatchStore, windows: Callable[[WatchOrder], tuple[Window, ...]]) -> None:
    """Also of a watch that has ended, since the next one takes them over."""

    def change(order: WatchOrder | None) -> tuple[WatchOrder, list[WatchEvent]]:
        if order is None or not order.on_server:
            raise ConflictError("no watch has been ordered on this server")
        return order.model_copy(update={"windows": windows(order)}), []

    store.change_order(change)


def _changed(
    store: WatchStore,
    changes: Mapping[str, object],
    kind: WatchEventKind,
    reason: str,
    now_s: float,
) -> WatchOrder:
    def change(order: WatchOrder | None) -> tuple[WatchOrder, list[WatchEvent]]:
        if order is None or order.status != "running":
            raise ConflictError("no watch is running on this chip")
        return order.model_copy(update=changes), [_event(kind, order, now_s, reason)]

    return store.change_order(change)


def _event(kind: WatchEventKind, order: WatchOrder, now_s: float, reason: str) -> WatchEvent:
    return WatchEvent(kind=kind, watch_id=order.watch_id, at_s=now_s, at=now(), reason=reason)
