"""A session's state, and the only way to change it."""

import asyncio
from collections.abc import Callable, Mapping

from qubitune.engine.core.fence import Fence
from qubitune.engine.core.wall_clock import now
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Append, Ledger, LengthConflictError
from qubitune.ledger.streams import read_events, session_stream
from qubitune.model.errors import NotFoundError
from qubitune.model.reading.collector import collector_paused
from qubitune.model.session.events import Event, SessionOpened, SessionStatusSet


def load_session(ledger: Ledger, session_id: str) -> tuple[SessionState, int]:
    """The state, and the number of events behind it."""
    with collector_paused():
        events = read_events(ledger, session_id)
        if not events or not isinstance(events[0], SessionOpened):
            raise NotFoundError(f"no session {session_id}")
        state = SessionState(events[0].charter)
        for event in events[1:]:
            state.apply(event)
    return state, len(events)


class Journal:
    def __init__(self, ledger: Ledger, session_id: str) -> None:
        self.ledger = ledger
        self.state, length = load_session(ledger, session_id)
        self._fence = Fence(ledger, session_stream(session_id), length)
        self._changed = asyncio.Event()

    @property
    def length(self) -> int:
        return self._fence.length

    @property
    def is_durable(self) -> bool:
        """Whether the ledger holds every event that the state does."""
        return self._fence.incarnation.unwritten is None

    def record(self, *events: Event, also: Mapping[str, Append] | None = None) -> None:
        """Atomic, and durable before any caller hears of it.

        It never yields, so nothing comes between a check and its record.
        """
        records = [event.model_dump_json() for event in events]
        if also:
            self._fence.append(records, also)
        else:
            self._fence.stage(records)
        for event in events:
            self.state.apply(event)
        self._changed.set()
        self._changed.clear()

    def record_against(self, prepare: Callable[[], tuple[Event, Mapping[str, Append]]]) -> None:
        """For a write that depends on a stream that others extend: prepared again if they did."""
        while True:
            event, also = prepare()
            try:
                return self.record(event, also=also)
            except LengthConflictError:
                continue

    def note_expiry(self) -> None:
        moment = now()
        if (status := self.state.status_at(moment)) is not self.state.status:
            self.record(SessionStatusSet(status=status, by="clock", at=moment))

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Waits for a change that makes `condition` true. The session's expiry is a change too."""
        loop = asyncio.get_running_loop()
        expiry_s = (self.state.terms.expires_at - now()).total_seconds()
        alarm = loop.call_later(expiry_s + 0.01, self.note_expiry)
        try:
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return False
        finally:
            alarm.cancel()
        return True
