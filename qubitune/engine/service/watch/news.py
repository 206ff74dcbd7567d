"""Carries a watch's news from its log into the server's, and so to the webhook and the inbox.

Each record names its place in the watch's log, so a restart neither repeats nor misses one.
"""

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.service.question_feed import QuestionFeed
from qubitune.engine.service.server_log import ServerLog
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import target_phrase
from qubitune.model.server_records import LabEventKind, Question
from qubitune.model.watch.events import WatchEvent, WatchEventKind
from qubitune.model.watch.order import WATCH, WatchOrder

_TOLD: dict[WatchEventKind, tuple[LabEventKind, str]] = {
    "started": ("watch_started", "has started"),
    "renewed": ("watch_renewed", "is renewed"),
    "lapsing": ("watch_lapsing", "needs a person"),
    "stopped": ("watch_stopped", "is stopped"),
    "ended": ("watch_ended", "has ended"),
    "apply_failed": ("apply_failed", "could not apply its commits"),
    "left_spec": ("left_spec", "has left its spec"),
    "regained_spec": ("regained_spec", "is in spec again"),
    "defect": ("defect", "could not be mended"),
}
_ENDS_THE_QUESTION = ("started", "renewed", "stopped", "ended")
_PAGE = 500


class WatchNews:
    def __init__(
        self, config: HostConfig, store: WatchStore, server_log: ServerLog, questions: QuestionFeed
    ) -> None:
        self._store, self._server_log, self._questions = store, server_log, questions
        self._chip = config.chip.id + " (simulated)" * config.simulated
        # What commands found before this server started, they have told their own terminal.
        order, self._first_own = store.order(), store.count_events()
        self._read = server_log.watch_events_told if order and order.on_server else self._first_own

    def look(self) -> None:
        while events := self._store.events(self._read, _PAGE):
            order = self._store.order()
            for event in events:
                is_of_order = order and order.on_server and order.watch_id == event.watch_id
                if event.kind in _TOLD and (is_of_order or self._read >= self._first_own):
                    self._tell(event, order)
                self._read += 1

    def tell_trouble(self, trouble: str) -> None:
        order = self._store.order()
        reason = f"{WATCH} of {self._chip} has failed, and the server keeps trying: {trouble}"
        watch_id = order.watch_id if order else None
        self._server_log.record("watch_failing", WATCH, watch_id=watch_id, reason=reason)

    def _tell(self, event: WatchEvent, order: WatchOrder | None) -> None:
        if event.kind in _ENDS_THE_QUESTION:
            for question in list(self._server_log.open_questions.values()):
                if question.watch_id:
                    self._questions.close(question, "superseded", f"the watch has {event.kind}")
        elif event.kind == "lapsing" and order:
            self._ask(event, order)
        kind, what = _TOLD[event.kind]
        subject = target_phrase(event.target) if event.target else WATCH
        self._server_log.record(
            kind,
            WATCH,
            watch_id=event.watch_id,
            watch_event=self._read,
            targets=[event.target] if event.target else [],
            reason=": ".join(filter(None, (f"{subject} of {self._chip} {what}", event.reason))),
        )

    def _ask(self, event: WatchEvent, order: WatchOrder) -> None:
        """A question belongs to a session, so a watch that has never measured asks none."""
        question_id = f"{order.watch_id}.lapse{self._read}"
        session_ids = self._store.session_ids(order.watch_id)
        if session_ids and question_id not in self._server_log.questions:
            choice = f"Any answer renews it for {order.terms.hours:g} h; dismiss this to let it end"
            question = Question(
                question_id=question_id,
                session_id=session_ids[-1],
                watch_id=order.watch_id,
                text=f"{event.reason} {choice}.",
                asked_by=WATCH,
                asked_at=event.at,
            )
            self._server_log.record("question_asked", WATCH, question=question)
