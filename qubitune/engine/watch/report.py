"""How a watch stands, from the ledger alone."""

from qubitune.engine.watch.tracker import Tracker
from qubitune.ledger.store import Ledger
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import Chip, is_coupling
from qubitune.model.errors import NotFoundError
from qubitune.model.watch.order import HOUR_S, WatchProgress
from qubitune.model.watch.report import TargetVerdict, WatchReport


def watch_report(
    ledger: Ledger, hardware_id: str, chip: Chip, now_s: float | None = None
) -> WatchReport:
    """Of the chip's latest watch, as of now or else of its last record."""
    store = WatchStore(ledger, hardware_id)
    if (order := store.order()) is None:
        raise NotFoundError(f"{chip.id} has had no watch")
    if (progress := store.progress()).watch_id != order.watch_id:
        progress = WatchProgress(at_s=order.start_s)
    now_s = progress.at_s if now_s is None else now_s
    specs = {target: order.spec_of(target) for target in order.revisions if chip.has(target)}
    tracker = Tracker(ledger, hardware_id, specs, order.watch_id, order.simulated)
    tracker.refresh(specs, now_s)
    watched_s = max(min(now_s, order.end_s) - order.start_s, 0.0)

    def verdict(target: str) -> TargetVerdict:
        found = tracker.verdict(target, now_s)
        is_final = order.status == "ended" and found.in_spec and not is_coupling(target)
        if not is_final or tracker.facts[target].is_seen_after(order.start_s):
            return found
        why = f", and the watch was waiting for {progress.waits_for}" * bool(progress.waits_for)
        return found.model_copy(update={"in_spec": False, "reasons": (f"was never probed{why}",)})

    return WatchReport(
        chip_id=chip.id,
        simulated=order.simulated,
        watch_id=order.watch_id,
        status=order.status,
        hours=round(watched_s / HOUR_S, 9),
        hours_left=max(order.end_s - now_s, 0.0) / HOUR_S,
        share=order.terms.share,
        chip_share=progress.spent_s / watched_s if watched_s else 0.0,
        chip_seconds=progress.spent_s,
        probes=progress.probes,
        measurements=progress.measurements,
        commits=progress.commits,
        waits_for=progress.waits_for,
        targets={
            target: verdict(target)
            for target, facts in tracker.facts.items()
            if facts.is_calibrated or not is_coupling(target)
        },
    )
