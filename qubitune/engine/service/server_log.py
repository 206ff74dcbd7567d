"""The server's own stream in the ledger, and the state that is its sum.

An operator's order may also come from a process with no server, so each write first catches up.
"""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any

from qubitune.engine.core.wall_clock import now
from qubitune.ledger.restrictions import Restrictions
from qubitune.ledger.store import Append, Ledger, LengthConflictError
from qubitune.model.record import Record
from qubitune.model.server_records import LabEvent, LabEventKind, Question, Token
from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR


class _Entry(Record):
    event: LabEvent
    key: str = ""
    """Never shown, and only looked up: the hash of a token's secret, for one."""
    fingerprint: str = ""
    for_webhook: bool = False


class ServerLog:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._stream = ledger, f"office/{hardware_id}"
        self.restrictions = Restrictions(ledger, hardware_id)
        self.webhook_kinds: Collection[LabEventKind] = ()
        self.unsent: asyncio.Queue[tuple[int, LabEvent]] = asyncio.Queue()
        """What is owed to the webhook, from earlier servers too, each with its position."""
        self._sent_stream = f"webhook/{hardware_id}"
        self._sent_up_to = int(ledger.last(self._sent_stream)[1] or -1)
        self.length = 0
        self.tokens: dict[str, Token] = {}
        self.token_names_by_hash: dict[str, str] = {}
        self.questions: dict[str, Question] = {}
        self.open_questions: dict[str, Question] = {}
        self.watched: set[str] = set()
        """Sessions that may still change by themselves."""
        self.announced_endings: set[str] = set()
        self.submissions: dict[str, tuple[str, str]] = {}
        """By key, the request's fingerprint and its campaign."""
        self.continued_in: dict[tuple[str, str], str] = {}
        """By campaign and qubit, the session that took the plan over."""
        self.evaluator_name = STATISTICAL_EVALUATOR
        """What steers, as of the last start."""
        self.watch_events_told = 0
        self._catch_up()

    def record(
        self,
        kind: LabEventKind,
        by: str,
        also: Mapping[str, Append] | None = None,
        key: str = "",
        fingerprint: str = "",
        **details: Any,
    ) -> LabEvent:
        """One atomic append, together with `also`."""
        event = LabEvent(kind=kind, by=by, at=now(), **details)
        entry = _Entry(
            event=event, key=key, fingerprint=fingerprint, for_webhook=kind in self.webhook_kinds
        )
        records = [entry.model_dump_json(exclude_defaults=True)]
        while True:
            self._catch_up()
            try:
                self._ledger.append({self._stream: Append(self.length, records), **(also or {})})
                break
            except LengthConflictError:
                if self._ledger.last(self._stream)[0] == self.length:
                    raise
        self._apply(entry)
        return event

    def note_sent(self, position: int) -> None:
        length = self._ledger.last(self._sent_stream)[0]
        self._ledger.append({self._sent_stream: Append(length, [str(position)])})

    def events(self, start: int, limit: int) -> list[LabEvent]:
        records = self._ledger.read(self._stream, start, limit)
        return [_Entry.model_validate_json(record).event for record in records]

    def _catch_up(self) -> None:
        for record in self._ledger.read(self._stream, self.length):
            self._apply(_Entry.model_validate_json(record))

    def _apply(self, entry: _Entry) -> None:
        if entry.for_webhook and self.length > self._sent_up_to:
            self.unsent.put_nowait((self.length, entry.event))
        self.length += 1
        event = entry.event
        session_id, campaign_id = event.session_id or "", event.campaign_id or ""
        if token := event.token:
            self.tokens[token.name] = token
        if question := event.question:
            self.questions[question.question_id] = question
        if event.watch_event is not None:
            self.watch_events_told = event.watch_event + 1
        match event.kind:
            case "token_issued" if token:
                self.token_names_by_hash[entry.key] = token.name
            case "question_asked" if question:
                self.open_questions[question.question_id] = question
            case "question_closed" if question:
                self.open_questions.pop(question.question_id, None)
            case "session_watched":
                self.watched.add(session_id)
            case "session_settled":
                self.watched.discard(session_id)
            case "campaign_submitted" if entry.key:
                self.submissions[entry.key] = entry.fingerprint, campaign_id
            case "evaluator_changed":
                self.evaluator_name = event.reason
            case "campaign_ended":
                self.announced_endings.add(entry.key)
            case "grant_linked" if event.continued_in:
                for target in event.targets:
                    self.continued_in[campaign_id, target] = event.continued_in
