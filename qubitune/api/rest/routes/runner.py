"""The routes of a plan runner that runs outside the server."""

from fastapi import APIRouter

from qubitune.api.rest.routes.common import Served, Who
from qubitune.api.wire.bodies import RunnerAdvance, RunnerCommit
from qubitune.engine.runner.session_port import StepReport, StepRequest, TargetBrief
from qubitune.model.session.commit import Commit

router = APIRouter(prefix="/campaigns/{campaign_id}/runner", tags=["outside runners"])


@router.get("/brief/{qid}")
async def brief(campaign_id: str, qid: str, service: Served, caller: Who) -> list[TargetBrief]:
    """Where the qubit's plans stand. Empty once they have ended."""
    async with service.acting_on(campaign_id, caller) as session:
        return await session.plans.brief(campaign_id, [service.target(qid)], caller)


@router.post("/step")
async def step(campaign_id: str, body: StepRequest, service: Served, caller: Who) -> StepReport:
    """Answers when the measurement has ended. Sending it again measures nothing twice."""
    async with service.acting_on(campaign_id, caller, body.run_id) as session:
        return await session.plans.step(body, caller)


@router.post("/commit")
async def commit(campaign_id: str, body: RunnerCommit, service: Served, caller: Who) -> Commit:
    """A refusal is answered with a failed commit, whose reasons steer the plan."""
    async with service.acting_on(campaign_id, caller, body.run_id) as session:
        return await session.plans.commit(body.run_id, body.advances, body.request, caller)


@router.post("/advance", status_code=204)
async def advance(campaign_id: str, body: RunnerAdvance, service: Served, caller: Who) -> None:
    async with service.acting_on(campaign_id, caller, body.run_id) as session:
        await session.plans.advance(body.run_id, body.advances, caller)
