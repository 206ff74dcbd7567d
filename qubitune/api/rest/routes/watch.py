"""The server's standing watch, and a check of the chip against a spec."""

import asyncio

from fastapi import APIRouter

from qubitune.api.rest.routes.common import Paged, Served, Who
from qubitune.api.setup.watch_setup import specs_to_check, specs_to_watch
from qubitune.api.wire.bodies import Page, Reason
from qubitune.api.wire.watch_bodies import (
    CheckRequest,
    Renewal,
    WatchDraft,
    WatchRequest,
    WindowRequest,
)
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading
from qubitune.model.watch.order import Window
from qubitune.model.watch.report import CheckReport
from qubitune.model.watch.spec import ChipSpec
from qubitune.model.watch.status import WatchStatus

router = APIRouter(prefix="/watch", tags=["watch"])


@router.post("/validate")
async def validate_watch(body: WatchRequest, service: Served) -> WatchDraft:
    """Checks an order without placing it."""
    selector = service.selector()
    specs = await asyncio.to_thread(specs_to_watch, body.spec, selector, body.targets, "targets")
    await service.watch.require_fit(body.terms, specs)
    return WatchDraft(terms=body.terms, specs=specs)


@router.post("", status_code=201)
async def order_watch(body: WatchRequest, service: Served, caller: Who) -> WatchStatus:
    """It runs until its hours have passed or it is stopped, across restarts of the server."""
    draft = await validate_watch(body, service)
    await service.watch.place(draft.terms, draft.specs, caller)
    return await service.watch.status()


@router.get("")
async def read_watch(service: Served) -> WatchStatus:
    """The chip's latest watch, which may have ended."""
    return await service.watch.status()


@router.post("/renew")
async def renew_watch(body: Renewal, service: Served, caller: Who) -> WatchStatus:
    await service.watch.renew(body.hours, caller)
    return await service.watch.status()


@router.post("/stop")
async def stop_watch(body: Reason, service: Served, caller: Who) -> WatchStatus:
    """Only the jobs that are playing end."""
    await service.watch.stop(body.reason, caller)
    return await service.watch.status()


@router.get("/events")
async def list_watch_events(service: Served, page: Paged) -> Page[WatchEvent]:
    """Of every watch and check of this chip, oldest first."""
    store = service.watch.store
    return page.holding(store.events(page.start, page.limit), store.count_events())


@router.get("/readings/{qid}")
async def list_watch_readings(qid: str, service: Served, page: Paged) -> Page[Reading]:
    """Each look at one qubit or coupling, oldest first."""
    store, target = service.watch.store, service.target(qid)
    readings = store.readings(target, page.start, page.limit)
    return page.holding(readings, store.count_readings(target))


@router.post("/windows", status_code=201)
async def add_window(body: WindowRequest, service: Served, caller: Who) -> Window:
    """Offers the watch a time on the hardware, or keeps one from it."""
    qubits = None if body.targets is None else service.selector().hardware(body.targets)
    span = body.start, body.end
    return await service.watch.add_window(body.kind, span, qubits, body.reason, caller)


@router.delete("/windows/{window_id}", status_code=204)
async def withdraw_window(window_id: str, service: Served, caller: Who) -> None:
    service.watch.remove_window(window_id, caller)


@router.post("/check")
async def check_chip(body: CheckRequest, service: Served, caller: Who) -> CheckReport:
    """Probes the qubits, and answers once that is done. It writes no value."""
    order, revision_of = service.watch.store.order(), service.host.values.revision
    spec = body.spec or (order.terms.spec if order else ChipSpec())
    specs = await asyncio.to_thread(
        specs_to_check, spec, service.selector(), body.targets, revision_of, "targets"
    )
    # A spec that someone only tries out must not raise alarms, or unpublish a qubit.
    return await service.watch.check(specs, caller, keeps=body.spec is None)
