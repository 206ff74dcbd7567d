"""Plan runners in the submitter's process, which reach their session over REST."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from qubitune.api.client.connection import Connection, checked, json_of, path_of
from qubitune.api.wire.bodies import RunnerAdvance, RunnerCommit
from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS, RunnerHost
from qubitune.engine.runner.session_port import StepReport, StepRequest, TargetBrief
from qubitune.graph.planner import Planner
from qubitune.model.chip import qubits_of
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.plan_state import Advance
from qubitune.model.session.commit import Commit, CommitRequest
from qubitune.model.session.summary import CampaignView


class RemoteSessionPort:
    """The server knows the caller by the token, whatever the runner says."""

    def __init__(self, server: Connection, http: httpx.AsyncClient, campaign: CampaignView) -> None:
        self._server, self._http = server, http
        self._runner = path_of("campaigns", campaign.campaign_id, "runner")
        self._session = path_of("agent-sessions", campaign.session_id)

    async def brief(
        self, campaign_id: str, targets: Sequence[str], caller: Caller
    ) -> list[TargetBrief]:
        found = [await self._send("GET", self._runner + path_of("brief", t)) for t in targets]
        return [TargetBrief.model_validate(brief) for each in found for brief in each]

    async def step(self, request: StepRequest, caller: Caller) -> StepReport:
        return StepReport.model_validate(await self._send("POST", f"{self._runner}/step", request))

    async def commit(
        self, run_id: str, advances: Sequence[Advance], request: CommitRequest, caller: Caller
    ) -> Commit:
        body = RunnerCommit(run_id=run_id, advances=tuple(advances), request=request)
        return Commit.model_validate(await self._send("POST", f"{self._runner}/commit", body))

    async def advance(self, run_id: str, advances: Sequence[Advance], caller: Caller) -> None:
        body = RunnerAdvance(run_id=run_id, advances=tuple(advances))
        await self._send("POST", f"{self._runner}/advance", body)

    async def target_version(self, target: str) -> int:
        return int((await self._send("GET", self._session))["target_versions"][target])

    async def _send(self, method: str, path: str, body: object = None) -> Any:
        with self._server.reaching():
            reply = checked(await self._http.request(method, path, **json_of(body)))
        return reply.json() if reply.content else None


async def run_plans_here(
    server: Connection,
    campaign: CampaignView,
    targets: Sequence[str],
    tasks: Tasks,
    planners: Mapping[str, Planner],
    caller: Caller,
) -> None:
    """Takes each target's plans up where they stand, and returns when all have ended."""
    async with server.asynchronous() as http:
        session_port = RemoteSessionPort(server, http, campaign)
        runners = RunnerHost(session_port, tasks, {**planners, **BUILT_IN_PLANNERS})

        async def run(target: str) -> None:
            # Couplings that waited on the server would take every connection from their qubits.
            if qubits := [running[q] for q in qubits_of(target) if q != target and q in running]:
                await asyncio.wait(qubits)
            await retry_briefly(lambda: runners.run(campaign.campaign_id, target, caller))

        running = {target: asyncio.create_task(run(target)) for target in targets}
        for error in await asyncio.gather(*running.values(), return_exceptions=True):
            # A conflict means that the server has ended the plan itself, as on a cancel.
            if error and not isinstance(error, ConflictError):
                raise error
