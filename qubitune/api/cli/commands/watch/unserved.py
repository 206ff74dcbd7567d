"""Reading and changing a watch through the ledger alone, since its process holds the hardware."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab
    from qubitune.ledger.watch import WatchStore
    from qubitune.model.watch.order import WatchOrder
    from qubitune.model.watch.report import WatchReport


def status(lab: "Lab") -> "WatchReport":
    from qubitune.engine.watch.report import watch_report

    with closing(lab.storage.open_to_read()) as ledger:
        return watch_report(ledger, lab.backend.hardware_id, lab.chip, _real_now_s(lab))


def renew(lab: "Lab", hours: float | None) -> float:
    from qubitune.api.setup.chip_setup import local_operator
    from qubitune.engine.watch import orders

    with _running(lab, "; start one without --renew") as (store, order, now_s):
        hours = order.terms.hours if hours is None else hours
        orders.renew(store, hours, local_operator(), now_s, _real_now_s(lab) is None)
    return hours


def stop(lab: "Lab", reason: str) -> "WatchReport":
    from qubitune.api.setup.chip_setup import local_operator
    from qubitune.engine.watch import orders

    with _running(lab) as (store, _, now_s):
        orders.stop(store, reason, local_operator(), now_s)
    return status(lab)


@contextmanager
def _running(lab: "Lab", advice: str = "") -> Iterator[tuple["WatchStore", "WatchOrder", float]]:
    """With the time on its clock."""
    from qubitune.ledger.watch import WatchStore

    with closing(lab.storage.open_to_read()) as ledger:
        order = WatchStore(ledger, lab.backend.hardware_id).order()
    if order is None or order.status != "running":
        raise BadInputError(f"no watch is running on this chip{advice}")
    with closing(lab.storage.open()) as ledger:
        store = WatchStore(ledger, lab.backend.hardware_id)
        yield store, order, _real_now_s(lab) or max(store.progress().at_s, order.start_s)


def _real_now_s(lab: "Lab") -> float | None:
    """None on a simulator, whose time only its records tell."""
    from qubitune.engine.core.wall_clock import now
    from qubitune.hardware.backend import Simulator

    return None if isinstance(lab.backend, Simulator) else now().timestamp()
