"""Keeps one chip's parts running: its device, lock and workers, and a session for each grant."""

import asyncio
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from qubitune.engine.core.evaluator import Evaluator
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import (
    BackgroundTasks,
    InnerPart,
    PartLostError,
    PartT,
    Runtime,
    retry_briefly,
    retry_forever,
)
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.device import Device
from qubitune.engine.measuring.hardware_lock import HardwareLock
from qubitune.engine.measuring.worker import TaskWorker
from qubitune.engine.preflight.checks import completed, plans_problems
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS, RunnerHost
from qubitune.engine.session.session import Session
from qubitune.gates.grants.session_terms import fix_terms
from qubitune.graph.planner import Planner
from qubitune.ledger import streams
from qubitune.ledger.store import Append, LengthConflictError
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import qubits_of, target_label, target_phrase
from qubitune.model.errors import (
    BadInputError,
    NotFoundError,
    Problem,
    QubituneError,
    first_problems,
)
from qubitune.model.grant import Caller, Grant, Identity
from qubitune.model.knowledge import Tasks
from qubitune.model.session.campaign import Campaign, CampaignRequest
from qubitune.model.session.events import SessionOpened
from qubitune.model.session.report import Progress

MAX_OWN_ACTORS = 8
"""Up to this many qubits each get a runner process; more share a pool."""
_MAX_WORKERS = 8
_DRAIN_TIMEOUT_S = 120.0


def _session_name(session_id: str) -> str:
    return f"session {session_id}"


class Host:
    def __init__(
        self,
        runtime: Runtime,
        host_config: HostConfig,
        tasks: Tasks,
        planners: Mapping[str, Planner] | None = None,
        evaluator: Evaluator | None = None,
        runner_actors: int | None = None,
    ) -> None:
        self.host_config, self.tasks = host_config, tasks
        self.planners = {**(planners or {}), **BUILT_IN_PLANNERS}
        self.ledger = host_config.storage.open()
        self.values = ValueStore(self.ledger, host_config.hardware_id)
        self._runtime, self._evaluator, self._runner_actors = runtime, evaluator, runner_actors
        self._names: list[str] = []
        self._sessions: dict[str, Session] = {}
        # By campaign, the qubits that have a runner, and whether it must run once more.
        self._following: dict[str, dict[str, bool]] = {}
        self._last_progress: Progress | None = None
        self._runner_errors: dict[str, Exception] = {}
        self._background, self._is_connected = BackgroundTasks(), False
        # Unique, so that hosts can follow one another on a cluster that outlives them.
        chip = f"{host_config.hardware_id} {secrets.token_hex(2)}"
        device = InnerPart(Device, (host_config,))
        self.lock = self._spawn(HardwareLock, f"hardware lock {chip}", host_config, device)
        self._workers = [
            self._spawn(TaskWorker, f"task worker {index} {chip}", host_config, self.lock)
            for index in range(min(runtime.cpus, _MAX_WORKERS))
        ]

    async def ready(self) -> None:
        """Returns once the hardware is connected, or raises why it cannot be."""
        checks = [self.lock.quarantined, *(worker.ready for worker in self._workers)]
        await asyncio.gather(*(retry_briefly(check) for check in checks))
        self._is_connected = True

    async def close(self) -> None:
        """Lets playing jobs end first, so that no measurement is left in doubt."""
        await self._background.cancel()
        if self._is_connected:  # Or the call would try to connect once more.
            with suppress(QubituneError, TimeoutError):
                await asyncio.wait_for(self.lock.drain(), _DRAIN_TIMEOUT_S)
        for name in reversed(self._names):
            await self._runtime.stop(name)
        self.ledger.close()

    def open_session(self, grant: Grant, identity: Identity, caller: Caller) -> str:
        terms = fix_terms(
            session_id=f"s-{secrets.token_hex(6)}",
            chip=self.host_config.chip,
            hardware_id=self.host_config.hardware_id,
            simulated=self.host_config.simulated,
            tasks=self.tasks,
            stored=self.values.of(grant.qids),
            grant=grant,
            identity=identity,
            caller=caller,
            now=now(),
        )
        session_id = terms.session_id
        opened = Append(0, [SessionOpened(charter=terms).model_dump_json()])
        entry = streams.SessionEntry(session_id=session_id, hardware_id=terms.hardware_id)
        while True:
            with suppress(LengthConflictError):
                listed = streams.at_end(self.ledger, streams.SESSIONS, entry)
                self.ledger.append({streams.session_stream(session_id): opened, **listed})
                return session_id

    def session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            first = next(iter(streams.read_events(self.ledger, session_id, limit=1)), None)
            if (
                not isinstance(first, SessionOpened)
                or first.charter.hardware_id != self.host_config.hardware_id
            ):
                raise NotFoundError(f"{self.host_config.chip.id} has no session {session_id}")
            self._sessions[session_id] = self._spawn(
                Session,
                _session_name(session_id),
                *(
                    self.host_config,
                    session_id,
                    self.tasks,
                    self._workers,
                    self.lock,
                    self._evaluator,
                ),
            )
        return self._sessions[session_id]

    async def submit(
        self,
        session_id: str,
        request: CampaignRequest,
        caller: Caller,
        hosted: bool = True,
        completes_session: bool = False,
    ) -> str:
        """Validates and admits a campaign, and starts its runners if it is hosted."""
        request = completed(request, self.tasks)
        stored = self.values.of(
            {t for each in request.plans_by_target() for t in (each, *qubits_of(each))}
        )
        planners = self.planners if hosted else [plan.planner_name for plan in request.plans]
        on_backend = ChipOnBackend(
            self.host_config.chip, self.host_config.capabilities, self.host_config.task_folders
        )
        found = plans_problems(request, on_backend, self.tasks, stored, planners)
        placed = (Problem(f"{plan.name}.{place}", why) for plan, (place, why) in found)
        if problems := await asyncio.to_thread(first_problems, placed):
            raise BadInputError(problems)
        campaign_id, campaigns = f"c-{secrets.token_hex(6)}", self.session(session_id).campaigns
        await retry_briefly(
            lambda: campaigns.submit(campaign_id, request, caller, hosted, completes_session)
        )
        await self.run_plans(session_id, campaign_id)
        return campaign_id

    async def run_plans(self, session_id: str, campaign_id: str) -> None:
        """Gives a runner to every unfinished qubit of a hosted campaign that has none."""
        campaigns = self.session(session_id).campaigns
        campaign = await retry_briefly(lambda: campaigns.get(campaign_id))
        if not campaign.hosted:
            return
        if unknown := {plan.planner_name for plan in campaign.request.plans} - set(self.planners):
            raise BadInputError(f"the campaign needs the planner '{min(unknown)}'")
        following = self._following.setdefault(campaign_id, {})
        targets = []
        for target in await retry_briefly(lambda: campaigns.claim(campaign_id)):
            if target in following:
                following[target] = True
            else:
                targets.append(target)
        following |= dict.fromkeys(targets, True)
        pool = len(targets) if len(targets) <= MAX_OWN_ACTORS else self._runtime.cpus
        count = min(self._runner_actors or pool, len(targets))
        for share in (targets[index::count] for index in range(count)):
            self._background.start(self._host_runners(session_id, campaign, share))

    async def progress(self, session_id: str, campaign_id: str, wait_s: float = 0) -> Progress:
        """Raises if work has stopped and is not coming back, so that nobody waits in vain."""
        if error := self._runner_errors.pop(campaign_id, None):
            raise error
        campaigns = self.session(session_id).campaigns
        progress = await retry_briefly(lambda: campaigns.progress(campaign_id, wait_s))
        if progress == self._last_progress:
            await self.ready()
        self._last_progress = progress
        return progress

    async def retire(self, session_id: str) -> None:
        """Stops the actor of a session with nothing in flight. `session` starts it again."""
        if self._sessions.pop(session_id, None):
            self._names.remove(name := _session_name(session_id))
            await self._runtime.stop(name)

    async def _host_runners(
        self, session_id: str, campaign: Campaign, targets: Sequence[str]
    ) -> None:
        more = f"+{len(targets) - 1}" if len(targets) > 1 else ""
        name = f"plan runner {target_label(targets[0])}{more} {session_id} {secrets.token_hex(2)}"
        session = self.session(session_id)
        runners = self._runtime.spawn(RunnerHost, name, session.plans, self.tasks, self.planners)
        try:
            await asyncio.gather(*(self._follow(session, runners, campaign, t) for t in targets))
        finally:
            await self._runtime.stop(name)

    async def _follow(
        self, session: Session, runners: RunnerHost, campaign: Campaign, target: str
    ) -> None:
        """Keeps a runner on the qubit until its plans end, through crashes and reopenings."""
        campaign_id, following = campaign.campaign_id, self._following[campaign.campaign_id]
        attempts = 0

        async def attempt() -> None:
            nonlocal attempts
            if (attempts := attempts + 1) > 1:
                await session.campaigns.claim(campaign_id, [target])
            await runners.run(campaign_id, target, campaign.submitted_by)
            if attempts > 1:
                # A runner whose answer was lost may live on, and this one then yields to it.
                if await session.campaigns.claim(campaign_id, [target]):
                    raise PartLostError(f"{target_phrase(target)} has another runner")
                # A crash may have come between the plan's end and its release.
                await session.campaigns.abandon(campaign_id, [target])

        try:
            while following[target]:
                following[target] = False
                await retry_forever(attempt)
        except Exception as error:
            self._runner_errors[campaign_id] = error
            await retry_forever(lambda: session.campaigns.abandon(campaign_id, [target]))
        finally:
            del following[target]

    def _spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT:
        self._names.append(name)
        return self._runtime.spawn(kind, name, *arguments)
