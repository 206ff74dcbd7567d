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
from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.page import console_page
from qubitune.api.web.qubit_view import QubitViews
from qubitune.engine.service.service import Service
from qubitune.engine.service.sessions import is_open
from qubitune.gates.campaign_state import CampaignState
from qubitune.gates.state import SessionState
from qubitune.model.grant import Caller
from qubitune.model.server_records import Question
from qubitune.model.statuses import CampaignStatus

router = APIRouter(tags=["console"])
_SESSIONS_SEARCHED = 20
_CLOSED_QUESTIONS_SHOWN = 20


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


@router.get("/console/masthead")
async def read_masthead(campaign_index: TheCampaignIndex, service: Served, caller: Who) -> Response:
    """Cheap enough to poll. The other views are worth reading again once `version` has changed."""
    waiting = len(service.questions(caller, True)) + len(service.unconfirmed())
    server_log = service.server_log
    lengths = [service.sessions.mirror(each).length for each in server_log.watched]
    version = [server_log.length, sum(lengths), campaign_index.verdicts_read]
    return _reply(
        chip_views.masthead(campaign_index)
        | {"caller": caller, "waiting": waiting, "version": version}
        | {"plans": list(BUILT_IN_PLANS), "tasks": list(service.host.tasks)}
    )


@router.get("/console/overview")
async def read_overview(
    campaign_index: TheCampaignIndex, service: Served, campaign: str | None = None
) -> Response:
    notes = await _hardware_notes(service)
    return _reply(chip_views.overview(campaign_index, campaign) | {"notes": notes})


@router.get("/console/timeline")
async def read_timeline(campaign_index: TheCampaignIndex, campaign: str | None = None) -> Response:
    return _reply(chip_views.timeline(campaign_index, campaign))


@router.get("/console/changes")
async def read_changes(campaign_index: TheCampaignIndex, campaign: str | None = None) -> Response:
    return _reply(chip_views.changes(campaign_index, campaign))


@router.get("/console/qubits/{qid}")
async def read_qubit_page(
    qid: str,
    campaign_index: TheCampaignIndex,
    service: Served,
    caller: Who,
    campaign: str | None = None,
) -> Response:
    target = service.qubit(qid)
    of_campaigns = {each.session_id for each in campaign_index.headings if each.owns_session}
    others = [each for each in service.directory.session_ids(caller) if each not in of_campaigns]
    searched = [] if campaign else others[:_SESSIONS_SEARCHED][::-1]
    view = QubitViews(campaign_index, service.host.tasks).of(target, campaign, searched)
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
    has_gone_on = (campaign_id, target) in service.server_log.continued_in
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
    return {
        "Quarantined": quarantined,
        "Held": held,
        "Excluded": service.server_log.restrictions.excluded(),
    }


def _reply(view: View) -> Response:
    return Response(
        to_json(view), headers={"Cache-Control": "no-store"}, media_type="application/json"
    )
