"""Reaching sessions: reads come from the ledger, and only a change wakes a session's actor."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.summaries import keep_summary, kept_summary, summarise
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.session.session import Session
from qubitune.gates.grants.authorise import require_member, require_reader
from qubitune.gates.state.session import SessionState
from qubitune.ledger.streams import read_events
from qubitune.model.errors import NotFoundError
from qubitune.model.grant import Caller, Grant, Identity
from qubitune.model.session.summary import SessionSummary
from qubitune.model.statuses import OPEN_STATUSES, EvaluationRunStatus

# A session of 64 qubits takes some tens of megabytes.
_OLD_SESSIONS_KEPT = 10
_ENDED_GRACE_S = 1.0
_IDLE_GRACE_S = 120.0


@dataclass
class Mirror:
    state: SessionState
    length: int
    changed_s: float


def is_open(state: SessionState) -> bool:
    return state.status_at(now()) in OPEN_STATUSES


def is_working(state: SessionState) -> bool:
    """Whether it needs its actor even if nobody calls."""
    return (
        any(each.unfinished and each.campaign.hosted for each in state.campaigns.values())
        or any(action.execution_status.in_flight for action in state.actions.values())
        or any(run.status is EvaluationRunStatus.RUNNING for run in state.evaluation_runs.values())
    )


class Sessions:
    def __init__(self, host: Host, server_log: ServerLog) -> None:
        self._host, self._server_log = host, server_log
        self._mirrors: dict[str, Mirror] = {}
        self._last_used_s: dict[str, float] = {}
        self._calls: Counter[str] = Counter()
        self._stopping, self._loading = asyncio.Lock(), asyncio.Lock()

    @property
    def awake(self) -> list[str]:
        return list(self._last_used_s)

    def open(self, grant: Grant, identity: Identity, caller: Caller) -> str:
        session_id = self._host.open_session(grant, identity, caller)
        self._server_log.record("session_watched", caller.name, session_id=session_id)
        return session_id

    def state(self, session_id: str) -> SessionState:
        """As of now. It must not be changed."""
        return self.mirror(session_id).state

    def read(self, session_id: str, caller: Caller) -> SessionState:
        require_reader(session_id, caller)
        return self.state(session_id)

    def summary(self, session_id: str) -> SessionSummary:
        ledger, is_loaded = self._host.ledger, session_id in self._mirrors
        if not is_loaded and (kept := kept_summary(ledger, session_id)):
            return kept
        mirror = self.mirror(session_id)
        summary = summarise(mirror.state)
        if not is_loaded:
            keep_summary(ledger, summary, mirror.length)
        return summary

    def mirror(self, session_id: str) -> Mirror:
        if mirror := self._mirrors.pop(session_id, None):
            for event in read_events(self._host.ledger, session_id, mirror.length):
                mirror.state.apply(event)
                mirror.length, mirror.changed_s = mirror.length + 1, time.monotonic()
        else:
            mirror = self._replay(session_id)
            self._make_room()
        self._mirrors[session_id] = mirror
        return mirror

    async def load(self, session_id: str) -> SessionState:
        """Like `state`, but the server goes on answering during the seconds of a long replay."""
        if session_id not in self._mirrors:
            async with self._loading:  # Two pages that ask at once share one replay.
                if session_id not in self._mirrors:
                    mirror = await asyncio.to_thread(self._replay, session_id)
                    self._make_room()
                    self._mirrors.setdefault(session_id, mirror)
        return self.state(session_id)

    def _replay(self, session_id: str) -> Mirror:
        mirror = Mirror(*load_session(self._host.ledger, session_id), time.monotonic())
        if mirror.state.terms.hardware_id != self._host.host_config.hardware_id:
            raise NotFoundError(f"no session {session_id}")
        return mirror

    def _make_room(self) -> None:
        old = [each for each in self._mirrors if each not in self._server_log.watched]
        for each in old[:-_OLD_SESSIONS_KEPT]:
            del self._mirrors[each]

    @asynccontextmanager
    async def acting(self, session_id: str, caller: Caller | None) -> AsyncIterator[Session]:
        """The session's actor, kept alive meanwhile. No caller stands for the server itself."""
        if caller:
            state = self.read(session_id, caller)
            require_member(state, caller)
            if session_id not in self._server_log.watched and is_open(state):
                self._server_log.record("session_watched", caller.name, session_id=session_id)
        async with self._stopping:
            self._calls[session_id] += 1
        try:
            self._last_used_s[session_id] = time.monotonic()
            yield self._host.session(session_id)
        finally:
            self._calls -= Counter([session_id])
            self._last_used_s[session_id] = time.monotonic()

    async def stop_idle_actors(self) -> None:
        """An actor is a process, and a server sees thousands of sessions."""
        for session_id in self.awake:
            async with self._stopping:
                mirror = self.mirror(session_id)
                idle_s = time.monotonic() - max(self._last_used_s[session_id], mirror.changed_s)
                grace_s = _IDLE_GRACE_S if is_open(mirror.state) else _ENDED_GRACE_S
                if idle_s > grace_s and not (self._calls[session_id] or is_working(mirror.state)):
                    del self._last_used_s[session_id]
                    await self._host.retire(session_id)
