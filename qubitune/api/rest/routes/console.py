"""The console's page, and the views that it draws. They are no interface for scripts."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, Response
from pydantic_core import to_json

from qubitune.api.rest.routes.common import Served, Who
from qubitune.api.setup.plan_file import BUILT_IN_PLANS
from qubitune.api.setup.recorded_chips import RecordedChip
from qubitune.api.web import chip_views
from qubitune.api.web.page import console_page
from qubitune.api.web.qubit_view import QubitViews
from qubitune.api.web.shelf import Shelf, View
from qubitune.engine.service.service import Service
from qubitune.engine.service.sessions import is_open
from qubitune.gates.campaign_state import CampaignState
from qubitune.gates.state import SessionState
from qubitune.model.grant import Caller
from qubitune.model.office import Question
from qubitune.model.statuses import CampaignStatus

router = APIRouter(tags=["console"])
_SESSIONS_SEARCHED = 20
_CLOSED_QUESTIONS_SHOWN = 20


async def _shelf(request: Request, service: Served) -> Shelf:
    if not hasattr(state := request.app.state, "shelf"):
        site = service.site
        recorded = RecordedChip(site.hardware_id, site.chip, site.simulated)
        state.shelf = Shelf(service.host.ledger, recorded, service.sessions.state)
    shelf: Shelf = state.shelf
    shelf.catch_up()
    return shelf


TheShelf = Annotated[Shelf, Depends(_shelf)]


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


@router.get("/console/masthead")
async def read_masthead(shelf: TheShelf, service: Served, caller: Who) -> Response:
    """Cheap enough to poll. The other views are worth reading again once `version` has changed."""
    waiting = len(service.questions(caller, True)) + len(service.unconfirmed())
    office = service.office
    lengths = [service.sessions.mirror(each).length for each in office.watched]
    version = [office.length, sum(lengths), shelf.verdicts_read]
    return _reply(
        chip_views.masthead(shelf)
        | {"caller": caller, "waiting": waiting, "version": version}
        | {"plans": list(BUILT_IN_PLANS), "tasks": list(service.host.tasks)}
    )


@router.get("/console/overview")
async def read_overview(shelf: TheShelf, service: Served, campaign: str | None = None) -> Response:
    notes = await _hardware_notes(service)
    return _reply(chip_views.overview(shelf, campaign) | {"notes": notes})


@router.get("/console/timeline")
async def read_timeline(shelf: TheShelf, campaign: str | None = None) -> Response:
    return _reply(chip_views.timeline(shelf, campaign))


@router.get("/console/changes")
async def read_changes(shelf: TheShelf, campaign: str | None = None) -> Response:
    return _reply(chip_views.changes(shelf, campaign))


@router.get("/console/qubits/{qid}")
async def read_qubit_page(
    qid: str, shelf: TheShelf, service: Served, caller: Who, campaign: str | None = None
) -> Response:
    target = service.qubit(qid)
    of_campaigns = {each.session_id for each in shelf.headings if each.owns_session}
    others = [each for each in service.directory.session_ids(caller) if each not in of_campaigns]
    searched = [] if campaign else others[:_SESSIONS_SEARCHED][::-1]
    view = QubitViews(shelf, service.host.tasks).of(target, campaign, searched)
    if view["state"] == "stopped":
        view["resumable"] = _resumable(service, view["campaign"]["id"], target, caller)
    return _reply(view)


@router.get("/console/inbox")
async def read_inbox(service: Served, caller: Who) -> Response:
    questions = service.questions(caller, False)
    closed = [each for each in questions if each.status in ("answered", "dismissed")]
    return _reply(
        {
            "questions": [_question(service, each) for each in questions if each.status == "open"],
            "closed": closed[:_CLOSED_QUESTIONS_SHOWN],
            "confirmations": service.unconfirmed(),
        }
    )


def _question(service: Service, question: Question) -> View:
    state = service.sessions.state(question.session_id)
    campaign = state.campaigns.get(question.campaign_id or "")
    return dict(question) | {"lapsed": _has_lapsed(service, state, campaign)}


def _resumable(service: Service, campaign_id: str, target: str, caller: Caller) -> View | None:
    """The stopped qubit's open question, or else what it takes to resume it unasked."""
    for question in service.questions(caller, True):
        if (question.campaign_id, question.target) == (campaign_id, target):
            return _question(service, question)
    state, campaign = service.directory.campaign(campaign_id, caller)
    has_gone_on = (campaign_id, target) in service.office.continued_in
    if has_gone_on or campaign.status is CampaignStatus.CANCELLED:
        return None
    lapsed = _has_lapsed(service, state, campaign)
    return {"campaign_id": campaign_id, "target": target, "lapsed": lapsed}


def _has_lapsed(service: Service, state: SessionState, campaign: CampaignState | None) -> bool:
    """Then going on renews the grant, which the operator should know first."""
    revoked = campaign is not None and not service.tokens.is_valid(campaign.campaign.submitted_by)
    return revoked or not is_open(state)


async def _hardware_notes(service: Service) -> dict[str, dict[str, str]]:
    lock = service.host.lock
    held, quarantined = await asyncio.gather(lock.held(), lock.quarantined())
    return {"Quarantined": quarantined, "Held": held, "Excluded": service.office.orders.excluded()}


def _reply(view: View) -> Response:
    return Response(
        to_json(view), headers={"Cache-Control": "no-store"}, media_type="application/json"
    )
