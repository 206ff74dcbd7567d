"""Campaigns, and pipelines, which are compiled to campaigns."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from qubitune.api.rest.qdash.pipelines import STEP_TASKS, Pipeline, PipelineRequest, PipelineVerdict
from qubitune.api.rest.routes.common import MAX_POSITION, Intake, Paged, Served, TheChipSetup, Who
from qubitune.api.rest.submissions import Submission
from qubitune.api.setup.truth import may_see_truth, with_truth
from qubitune.api.wire.bodies import Page, Reason, Resumption
from qubitune.engine.records.reports import campaign_report
from qubitune.engine.records.summaries import campaign_view
from qubitune.engine.runner.session_port import RunBrief
from qubitune.engine.service.feed import campaign_events
from qubitune.model.server_records import Continuation
from qubitune.model.session.report import CampaignReport
from qubitune.model.session.summary import CampaignEstimate, CampaignView

router = APIRouter(tags=["campaigns"])
_CAMPAIGN = "/campaigns/{campaign_id}"
_KEEP_ALIVE_S = 15.0


@router.post("/campaigns/validate")
async def validate(body: Submission, intake: Intake, caller: Who) -> CampaignEstimate:
    """A dry run: the grant that the plans need, and what they should cost."""
    return await intake.estimate(body, caller)


@router.post("/campaigns", status_code=201)
async def submit(body: Submission, intake: Intake, service: Served, caller: Who) -> CampaignView:
    return await read_campaign(await intake.submit(body, caller), service, caller)


@router.get("/campaigns")
async def list_campaigns(service: Served, caller: Who, page: Paged) -> Page[CampaignView]:
    """Newest first."""
    directory, quiet = service.directory, {"hardware_quiet": await service.hardware_quiet()}
    return page.of(
        directory.campaign_ids(caller),
        lambda campaign_id: directory.listed_campaign(campaign_id).model_copy(update=quiet),
    )


@router.get(_CAMPAIGN)
async def read_campaign(campaign_id: str, service: Served, caller: Who) -> CampaignView:
    quiet = {"hardware_quiet": await service.hardware_quiet()}
    return campaign_view(*service.directory.campaign(campaign_id, caller)).model_copy(update=quiet)


@router.get(_CAMPAIGN + "/report")
async def read_report(
    campaign_id: str, service: Served, setup: TheChipSetup, caller: Who
) -> CampaignReport:
    state, campaign = service.directory.campaign(campaign_id, caller)
    report = campaign_report(state, campaign, service.host.ledger)

    def beside_the_truth() -> CampaignReport:
        with closing(setup.storage.open_to_read()) as ledger:
            return with_truth(report, setup.backend, ledger)

    return await asyncio.to_thread(beside_the_truth) if may_see_truth(campaign, caller) else report


@router.get(_CAMPAIGN + "/plans/{qid}")
async def list_plans(
    campaign_id: str, qid: str, service: Served, caller: Who, page: Paged
) -> Page[RunBrief]:
    """One target's plans, each with its path so far."""
    runs = service.directory.campaign(campaign_id, caller)[1].runs.get(service.target(qid), [])
    return page.of(runs, lambda run: RunBrief(run_id=run.run_id, plan=run.plan, state=run.state))


@router.get(
    _CAMPAIGN + "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def follow(
    campaign_id: str,
    service: Served,
    caller: Who,
    after: Annotated[int, Query(ge=0, le=MAX_POSITION)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_POSITION)] = None,
) -> StreamingResponse:
    """Server-sent events, from after the given id. The last one is `end`."""
    session_id = service.directory.campaign(campaign_id, caller)[0].terms.session_id
    start = 1 + (after if last_event_id is None else last_event_id)

    def goes_on() -> bool:
        return not service.stopping and service.tokens.is_valid(caller)

    async def messages() -> AsyncIterator[bytes]:
        ledger, sessions, sent_s = service.host.ledger, service.sessions, time.monotonic()
        async for item in campaign_events(
            ledger, sessions, session_id, campaign_id, start, goes_on
        ):
            if item:
                position, event = item
                data = event.model_dump_json()
                yield format_sse_event(data_str=data, event=event.kind, id=str(position))
            elif time.monotonic() - sent_s > _KEEP_ALIVE_S:
                sent_s = time.monotonic()
                yield format_sse_event(comment="alive")
        if goes_on():
            view = await read_campaign(campaign_id, service, caller)
            yield format_sse_event(data_str=view.model_dump_json(), event="end")

    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(messages(), media_type="text/event-stream", headers=unbuffered)


@router.post(_CAMPAIGN + "/pause")
async def pause(
    campaign_id: str, service: Served, caller: Who, body: Reason | None = None
) -> CampaignView:
    async with service.acting_on(campaign_id, caller) as session:
        await session.campaigns.pause(campaign_id, caller, body.reason if body else "")
    return await read_campaign(campaign_id, service, caller)


@router.post(_CAMPAIGN + "/resume")
async def resume(
    campaign_id: str, service: Served, caller: Who, body: Resumption | None = None
) -> Continuation:
    body = body or Resumption()
    targets = [] if body.targets is None else service.selector().covered(body.targets)
    return await service.control.resume(campaign_id, targets, body.grant, caller, body.answer)


@router.post(_CAMPAIGN + "/cancel")
async def cancel(
    campaign_id: str, service: Served, caller: Who, body: Reason | None = None
) -> CampaignView:
    async with service.acting_on(campaign_id, caller) as session:
        await session.campaigns.cancel(campaign_id, caller, body.reason if body else "")
    return await read_campaign(campaign_id, service, caller)


@router.get("/calibration-pipelines/catalog")
async def read_step_types() -> dict[str, tuple[str, ...]]:
    """Each type of step, with the tasks that it runs unless it lists its own."""
    return STEP_TASKS


@router.post("/calibration-pipelines/validate")
async def validate_pipeline(body: PipelineRequest, intake: Intake, caller: Who) -> PipelineVerdict:
    """Answers 200 for a faulty pipeline too; see `valid`."""
    return await Pipeline(body, intake).verdict(caller)


@router.post("/calibration-pipelines/execute", status_code=201)
async def execute_pipeline(
    body: PipelineRequest, intake: Intake, service: Served, caller: Who
) -> CampaignView:
    return await read_campaign(await Pipeline(body, intake).execute(caller), service, caller)
