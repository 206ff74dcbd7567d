"""The chip's measurements, of every session: their records, raw files and refits."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response

from qubitune.api.rest.routes.common import MAX_PAGE, ServedChip, Who
from qubitune.api.results.refitted import Refit
from qubitune.api.wire.bodies import Page
from qubitune.engine.measuring.refit import refit
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.records.results import (
    result_in,
    results_in,
    session_behind,
    sessions_measuring,
)
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import NotFoundError
from qubitune.model.grant import Caller, Identity, Role
from qubitune.model.reading.limits import USUALLY_LISTED
from qubitune.model.session.action import ResultRecord

router = APIRouter(prefix="/chips/{chip_id}/results", tags=["results"])


@router.get("")
async def list_results(
    service: ServedChip,
    caller: Who,
    targets: str = "all",
    task: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = USUALLY_LISTED,
) -> Page[ResultRecord]:
    """The latest that have ended, newest first. A watch's probes only if `task` names them."""
    ledger, chosen = service.host.ledger, service.selector().covered(targets)
    found: list[ResultRecord] = []
    sessions = sessions_measuring(ledger, service.host_config.hardware_id, chosen, task)
    while len(found) < limit and (session_id := await asyncio.to_thread(next, sessions, None)):
        state = await service.sessions.load(session_id)
        found += results_in(ledger, state, chosen, task, limit - len(found))
    return Page(items=[_as_seen_by(caller, each) for each in found], total=len(found))


@router.get("/{result_id}")
async def read_chip_result(result_id: str, service: ServedChip, caller: Who) -> ResultRecord:
    ledger = service.host.ledger
    state = await service.sessions.load(session_behind(ledger, result_id))
    return _as_seen_by(caller, result_in(ledger, state, result_id))


@router.get(
    "/{result_id}/files/{digest}",
    response_class=Response,
    responses={200: {"content": {"application/vnd.apache.arrow.file": {}}}},
)
async def read_raw_file(result_id: str, digest: str, service: ServedChip, caller: Who) -> Response:
    """A job's `raw_data`, with its program, or the result's `traces`."""
    found = await read_chip_result(result_id, service, caller)
    if digest not in (found.result and found.result.traces, *(job.raw_data for job in found.jobs)):
        raise NotFoundError(f"{found.id} has no such file")
    content = await asyncio.to_thread(
        RawStore(service.host_config.storage.raw_data).content, digest
    )
    return Response(content, media_type="application/vnd.apache.arrow.file")


@router.get("/{result_id}/refit")
async def read_refit(result_id: str, service: ServedChip, caller: Who) -> Refit:
    """What today's code finds in the recorded readings. Nothing is played or stored."""
    found, config = await read_chip_result(result_id, service, caller), service.host_config
    terms = service.sessions.state(found.session_id).terms
    on_backend = ChipOnBackend(config.chip, config.capabilities, config.task_folders)
    raw = RawStore(config.storage.raw_data)
    return await asyncio.to_thread(lambda: Refit.of(found, *refit(found, terms, on_backend, raw)))


def _as_seen_by(caller: Caller, result: ResultRecord) -> ResultRecord:
    """An agent sees what another session measured, but not who asked for it, or why."""
    if caller.role is not Role.AGENT or caller.session_id == result.session_id:
        return result
    proposal = result.proposal.model_copy(
        update={"diagnosis": "", "evidence": (), "idempotency_key": "-"}
    )
    people = {"proposed_by": "", "identity": Identity(), "confirmed_by": None, "held": None}
    return result.model_copy(update={"proposal": proposal, **people})
