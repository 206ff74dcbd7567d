"""The console's page, and the views that it draws. They are no interface for scripts."""

import asyncio
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, Response
from pydantic_core import to_json

from qubitune.api.rest.routes.common import MAX_POSITION, Served, Who
from qubitune.api.setup.plan_file import BUILT_IN_PLANS
from qubitune.api.setup.recorded_chips import RecordedChip
from qubitune.api.web import chip_views, watch_view
from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.page import console_page
from qubitune.api.web.qubit_view import QubitViews
from qubitune.api.web.readings_view import readings_page
from qubitune.api.web.selection import selected, toggled
from qubitune.engine.core.wall_clock import now
from qubitune.engine.service.service import Service
from qubitune.engine.service.sessions import is_open
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.model.grant import Caller
from qubitune.model.server_records import Question
from qubitune.model.statuses import CampaignStatus
from qubitune.model.watch.order import HOUR_S

router = APIRouter(tags=["console"])
_SESSIONS_SEARCHED = 20
_MOST_HOURS_PLOTTED = 31 * 24
_CLOSED_QUESTIONS_SHOWN = 20
# Room to name each of 1,024 qubits.
_Targets = Annotated[str, Query(max_length=16_000)]


async def _campaign_index(request: Request, service: Served) -> CampaignIndex:
    if not hasattr(state := request.app.state, "campaign_index"):
        host_config = service.host_config
        recorded = RecordedChip(host_config.hardware_id, host_config.chip, host_config.simulated)
        state.campaign_index = CampaignIndex(service.host.ledger, recorded, service.sessions.state)
    campaign_index: CampaignIndex = state.campaign_index
    campaign_index.catch_up()
    return campaign_index


TheCampaignIndex = Annotated[CampaignIndex, Depends(_campaign_index)]


@router.get("/", include_in_schema=False)
async def read_page() -> HTMLResponse:
    """Open to anyone: it holds no data, and asks for a token."""
    html, policy = console_page()
    headers = {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(html, headers=headers)


class _NotLoadedError(Exception):
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id


async def _drawn(
    campaign_index: CampaignIndex, service: Service, view: Callable[[CampaignIndex], View]
) -> View:
    """Works the view out on a thread, since a large chip's takes seconds at first.

    Only the server's loop may bring a session up to date, so a view that asks for one that it has
    not been given starts again with it. The loop may go on changing it meanwhile.
    """
    given: dict[str, SessionState] = {}

    def state_of(session_id: str) -> SessionState:
        if session_id not in given:
            raise _NotLoadedError(session_id)
        return given[session_id]

    own_index = copy(campaign_index)
    own_index.state_of, own_index.headings = state_of, list(campaign_index.headings)
    while True:
        try:
            return await asyncio.to_thread(view, own_index)
        except _NotLoadedError as lacking:
            given[lacking.session_id] = await service.sessions.load(lacking.session_id)


@router.get("/console/masthead")
async def read_masthead(campaign_index: TheCampaignIndex, service: Served, caller: Who) -> Response:
    """Cheap enough to poll. The other views are worth reading again once `version` has changed."""
    # Commands revert and import values without the server, so only their own streams tell.
    values = campaign_index.values
    revisions = await asyncio.to_thread(lambda: sum(map(values.revision, values.targets())))
    waiting = len(service.questions(caller, True)) + len(service.unconfirmed())
    server_log = service.server_log
    lengths = [service.sessions.mirror(each).length for each in server_log.watched]
    version = [server_log.length, sum(lengths), campaign_index.verdicts_read, revisions]
    version += [campaign_index.watch_events, int(campaign_index.watch.progress().at_s)]
    return _reply(
        chip_views.masthead(campaign_index)
        | {"watch": watch_view.watch_notice(campaign_index, _watch_now_s(campaign_index, service))}
        | {"own_clock": _has_own_clock(service)}
        | {"caller": caller, "waiting": waiting, "version": version}
        | {"hardware_quiet": await service.hardware_quiet()}
        | {"plans": list(BUILT_IN_PLANS), "tasks": list(service.host.tasks)}
    )


@router.get("/console/overview")
async def read_overview(
    campaign_index: TheCampaignIndex, service: Served, campaign: str | None = None
) -> Response:
    view = await _drawn(campaign_index, service, partial(chip_views.overview, campaign_id=campaign))
    return _reply(view | {"notes": await _hardware_notes(service)})


@router.get("/console/timeline")
async def read_timeline(
    campaign_index: TheCampaignIndex, service: Served, campaign: str | None = None
) -> Response:
    view = partial(chip_views.timeline, campaign_id=campaign)
    return _reply(await _drawn(campaign_index, service, view))


@router.get("/console/changes")
async def read_changes(
    campaign_index: TheCampaignIndex, service: Served, campaign: str | None = None
) -> Response:
    view = partial(chip_views.changes, campaign_id=campaign)
    return _reply(await _drawn(campaign_index, service, view))


@router.get("/console/qubits/{qid}")
async def read_qubit_page(
    qid: str,
    campaign_index: TheCampaignIndex,
    service: Served,
    caller: Who,
    campaign: str | None = None,
) -> Response:
    target = service.target(qid)
    of_campaigns = {each.session_id for each in campaign_index.headings if each.owns_session}
    others = [each for each in service.directory.session_ids(caller) if each not in of_campaigns]
    searched = [] if campaign else others[:_SESSIONS_SEARCHED][::-1]
    tasks = service.host.tasks
    view = await _drawn(
        campaign_index,
        service,
        lambda index: QubitViews(index, tasks).of(target, campaign, searched),
    )
    # The watch tries its own recoveries again, within its share.
    is_recovery = any(each.campaign_id == campaign for each in campaign_index.recoveries)
    if view["state"] in ("stopped", "failed") and view["campaign"] and not is_recovery:
        view["resumable"] = await _resumable(service, view["campaign"]["id"], target, caller)
    return _reply(view)


@router.get("/console/qubits/{qid}/readings")
async def read_readings_page(
    qid: str,
    campaign_index: TheCampaignIndex,
    service: Served,
    hours: Annotated[float, Query(gt=0, le=_MOST_HOURS_PLOTTED)],
    until_s: Annotated[float | None, Query(allow_inf_nan=False)] = None,
) -> Response:
    span = hours * HOUR_S, until_s, _watch_now_s(campaign_index, service)
    view = await asyncio.to_thread(readings_page, campaign_index, service.target(qid), *span)
    return _reply(view)


@router.get("/console/results/{result_id}")
async def read_result_page(
    result_id: str, campaign_index: TheCampaignIndex, service: Served
) -> Response:
    tasks = service.host.tasks
    return _reply(
        await _drawn(
            campaign_index, service, lambda index: QubitViews(index, tasks).of_result(result_id)
        )
    )


@router.get("/console/watch")
async def read_watch_page(campaign_index: TheCampaignIndex) -> Response:
    return _reply(watch_view.watch_page(campaign_index))


@router.get("/console/watch/log")
async def read_watch_log_page(
    campaign_index: TheCampaignIndex,
    service: Served,
    target: str | None = None,
    routine: bool = True,
    before: Annotated[int | None, Query(ge=0, le=MAX_POSITION)] = None,
) -> Response:
    chosen = target and service.target(target), routine, before
    return _reply(await asyncio.to_thread(watch_view.log_page, campaign_index, *chosen))


@router.get("/console/inbox")
async def read_inbox(service: Served, caller: Who) -> Response:
    questions = service.questions(caller, False)
    closed = [each for each in questions if each.status in ("answered", "dismissed")]
    return _reply(
        {
            "questions": [await _question(service, q) for q in questions if q.status == "open"],
            "closed": closed[:_CLOSED_QUESTIONS_SHOWN],
            "confirmations": service.unconfirmed(),
        }
    )


@router.get("/console/selection")
async def read_selection(service: Served, targets: _Targets) -> Response:
    excluded = service.server_log.restrictions.excluded()
    return _reply(await asyncio.to_thread(lambda: selected(service.selector(), targets, excluded)))


@router.get("/console/selection/toggled")
async def read_toggled(service: Served, targets: _Targets, qubit: str, unit: _Targets) -> Response:
    return _reply(
        await asyncio.to_thread(lambda: toggled(service.selector(), targets, qubit, unit))
    )


async def _question(service: Service, question: Question) -> View:
    if question.watch_id:
        return dict(question)
    state = await service.sessions.load(question.session_id)
    campaign = state.campaigns.get(question.campaign_id or "")
    view = dict(question) | {"lapsed": _has_lapsed(service, state, campaign)}
    if question.target:
        return view
    if campaign is None:
        return view | {"targets": state.terms.grant.qids}
    return view | {"targets": list(campaign.runs), "name": campaign.campaign.request.name}


async def _resumable(
    service: Service, campaign_id: str, target: str, caller: Caller
) -> View | None:
    """The stopped qubit's open question, or else what it takes to resume it unasked."""
    state, campaign = service.directory.campaign(campaign_id, caller)
    has_stopped = campaign.stopped_run(target) is not None
    for question in service.questions(caller, True):
        # A later campaign that passed has left the failure, and so its question.
        if question.target == target and (question.campaign_id == campaign_id or not has_stopped):
            return await _question(service, question)
    has_gone_on = (campaign_id, target) in service.server_log.continued_in
    if has_gone_on or not has_stopped or campaign.status is CampaignStatus.CANCELLED:
        return None
    lapsed = _has_lapsed(service, state, campaign)
    ends_pause = campaign.status is CampaignStatus.PAUSED
    return {
        "campaign_id": campaign_id,
        "target": target,
        "lapsed": lapsed,
        "ends_pause": ends_pause,
    }


def _has_lapsed(service: Service, state: SessionState, campaign: CampaignState | None) -> bool:
    """Then going on renews the grant, which the operator should know first."""
    revoked = campaign is not None and not service.tokens.is_valid(campaign.campaign.submitted_by)
    return revoked or not is_open(state)


def _has_own_clock(service: Service) -> bool:
    return bool(service.host_config.virtual_clock or service.host_config.time_scale)


def _watch_now_s(campaign_index: CampaignIndex, service: Service) -> float:
    """A simulator's time is taken from the watch's last record, which may be minutes behind."""
    if not _has_own_clock(service):
        return now().timestamp()
    order = campaign_index.watch.order()
    return max(campaign_index.watch.progress().at_s, order.start_s if order else 0.0)


async def _hardware_notes(service: Service) -> dict[str, dict[str, str]]:
    lock = service.host.lock
    held, quarantined = await asyncio.gather(lock.held(), lock.quarantined())
    return {
        "Quarantined": quarantined,
        "Held": held,
        "Excluded": service.server_log.restrictions.excluded(),
    }


def _reply(view: View) -> Response:
    return Response(
        to_json(view), headers={"Cache-Control": "no-store"}, media_type="application/json"
    )
