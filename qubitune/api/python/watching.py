"""`Lab.watch` and `Lab.check`: a watch that runs in the caller's own process."""

import asyncio
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qubitune.api.python.arguments import checked
from qubitune.api.setup.chip_setup import local_operator
from qubitune.api.setup.watch_setup import (
    SpecSource,
    read_spec,
    recoveries,
    specs_to_check,
    specs_to_watch,
)
from qubitune.api.setup.watch_truth import with_watch_truth
from qubitune.api.terminal import progress
from qubitune.api.terminal.watch_tables import event_line, terms_table
from qubitune.engine.apply.apply import Applier
from qubitune.engine.host import Host
from qubitune.engine.watch import orders
from qubitune.engine.watch.check import check
from qubitune.engine.watch.clock import WatchClock
from qubitune.engine.watch.report import watch_report
from qubitune.engine.watch.watcher import Watcher
from qubitune.hardware.backend import Simulator
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import Selection, is_coupling
from qubitune.model.errors import BadInputError
from qubitune.model.watch.order import WatchTerms
from qubitune.model.watch.report import CheckReport, WatchReport
from qubitune.model.watch.spec import Spec
from qubitune.watch.facts import is_calibrated

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab

_REFRESH_S = 0.25
# A simulated day passes in seconds, so only these are told as they happen.
_TOLD_ON_A_TWIN = ("started", "defect", "apply_failed", "stopped")


def start_watch(
    lab: "Lab",
    targets: Selection | None,
    spec: SpecSource | None,
    stated: Mapping[str, Any],
    folder: str | Path | None,
    yes: bool,
    quiet: bool,
) -> WatchReport:
    applies = {"apply": True} if folder is not None else {}
    terms = checked(WatchTerms, **{**applies, **stated}, spec=read_spec(spec))
    orders.require_bounded(terms.hours, isinstance(lab.backend, Simulator))
    specs = specs_to_watch(terms.spec, lab.selector(), targets)
    applier = _applier(lab, terms, folder)
    _tune_up_if_needed(lab, specs, quiet)
    if applier:
        applier.require_usable()
    applies_to = str(applier.folder) if applier else None
    table = terms_table(terms, specs, lab.chip, applies_to)
    if not (lab.simulated or yes or progress.approves(table)):
        raise BadInputError("the grant was not approved, so nothing ran; --yes approves it")

    async def place(host: Host) -> int:
        told = WatchStore(host.ledger, lab.backend.hardware_id).count_events()
        now_s = await WatchClock(host).now_s()
        await orders.place(host, terms, specs, local_operator(), now_s, folder=applies_to)
        return told

    return follow_watch(lab, quiet, lab.on_host(place, quiet))


def follow_watch(lab: "Lab", quiet: bool, told: int | None = None) -> WatchReport:
    hardware_id = lab.backend.hardware_id
    with closing(lab.storage.open_to_read()) as ledger:
        if (order := WatchStore(ledger, hardware_id).order()) is None:
            raise BadInputError(f"{lab.storage.directory} has no watch of this chip to resume")
    if order.on_server and order.status == "running":
        raise BadInputError("this watch is a server's, and goes on when that server is started")

    async def run(host: Host) -> None:
        applier = _applier(lab, order.terms, order.folder)
        watcher = Watcher(host, WatchClock(host), recoveries(lab.tasks), applier)
        store, running = WatchStore(host.ledger, hardware_id), asyncio.create_task(watcher.run())
        start = store.count_events() if told is None else told
        try:
            while not running.done():
                await asyncio.wait([running], timeout=_REFRESH_S)
                for event in () if quiet else store.events(start):
                    start += 1
                    if not host.host_config.virtual_clock or event.kind in _TOLD_ON_A_TWIN:
                        progress.announce(event_line(event, order.start_s))
                show(store.progress().at_s - order.start_s)
            running.result()
        finally:
            running.cancel()
            with suppress(BaseException):
                await running

    if order.status == "running":
        is_hidden = quiet or not isinstance(lab.backend, Simulator)
        with progress.hours_passing(order.end_s - order.start_s, is_hidden) as show:
            lab.on_host(run, quiet)
    elif not quiet:
        progress.announce(f"The latest watch has {order.status}; nothing is left to resume.")
    with closing(lab.storage.open_to_read()) as ledger:
        return with_watch_truth(watch_report(ledger, hardware_id, lab.chip), lab.backend, ledger)


def check_now(
    lab: "Lab", targets: Selection | None, spec: SpecSource | None, quiet: bool
) -> CheckReport:
    """Without a spec it takes that of the chip's latest watch."""
    with closing(lab.storage.open_to_read()) as ledger:
        order = WatchStore(ledger, lab.backend.hardware_id).order()
    in_force = order.terms.spec if order and spec is None else read_spec(spec)
    stored = lab.calibrations()
    specs = specs_to_check(in_force, lab.selector(), targets, lambda t: stored[t].revision)
    return lab.on_host(lambda host: check(host, WatchClock(host), specs, local_operator()), quiet)


def _applier(lab: "Lab", terms: WatchTerms, folder: str | Path | None) -> Applier | None:
    if not terms.apply:
        return None
    return Applier.of(lab.storage, lab.chip, lab.backend, lab.simulated, folder)


def _tune_up_if_needed(lab: "Lab", specs: Mapping[str, Spec], quiet: bool) -> None:
    """A twin is tuned up unasked, before its hours begin. Real hardware gets no second grant."""
    stored, qubits = lab.calibrations(), [each for each in specs if not is_coupling(each)]
    if any(is_calibrated(qubit, stored[qubit]) for qubit in qubits):
        return
    if not lab.simulated:
        raise BadInputError("none of these qubits is calibrated; run the plan tuneup first")
    if not quiet:
        progress.announce("None of these qubits is calibrated, so the plan tuneup runs first.")
    lab.run("tuneup", qubits, quiet=quiet)
