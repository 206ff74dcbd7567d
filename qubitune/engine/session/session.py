"""A session: the only way to the hardware and to stored values, for one grant.

It owns its stream in the ledger and keeps nothing else, so it can be rebuilt at any time. What a
call has returned is durable. A call that failed may have taken effect, and is safe to repeat.
"""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from qubitune.engine.core.evaluator import Evaluator
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import Journal, load_session
from qubitune.engine.records.summaries import keep_summary, summarise
from qubitune.engine.session.actions import Actions
from qubitune.engine.session.campaigns import Campaigns
from qubitune.engine.session.dispatcher import Dispatcher
from qubitune.engine.session.evaluations import Evaluations
from qubitune.engine.session.plan_steps import PlanSteps
from qubitune.engine.session.waves import Waves
from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.linking import link
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.session.events import EpochStarted, SessionStatusSet
from qubitune.model.session.summary import SessionSummary
from qubitune.model.statuses import OPEN_STATUSES, EvaluationRunStatus, SessionStatus

if TYPE_CHECKING:
    from qubitune.engine.measuring.hardware_lock import HardwareLock
    from qubitune.engine.measuring.worker import TaskWorker


class Session:
    def __init__(
        self,
        host_config: HostConfig,
        session_id: str,
        tasks: Tasks,
        workers: Sequence["TaskWorker"],
        lock: "HardwareLock",
        evaluator: Evaluator | None = None,
    ) -> None:
        journal = self._journal = Journal(host_config.storage.open(), session_id)
        self._state, self._tasks = journal.state, tasks
        self._dispatcher = Dispatcher(host_config, journal, tasks, workers, lock)
        self.evaluations = Evaluations(journal, tasks, evaluator, host_config.storage.raw_data)
        self.actions = Actions(journal, tasks, self._dispatcher, self.evaluations)
        self.plans = PlanSteps(
            host_config.chip, journal, tasks, self.actions, self.evaluations, self._dispatcher, lock
        )
        self.waves = Waves(journal, self.actions, lock)
        self.campaigns = Campaigns(host_config, journal, tasks, self._dispatcher, self.plans)

    async def start(self) -> None:
        self._journal.record(EpochStarted(at=now()))
        self.evaluations.take_up()
        self._dispatcher.take_up()

    async def close(self) -> None:
        await self._dispatcher.close()
        await self.evaluations.close()
        with closing(self._journal.ledger) as ledger:
            if self._journal.is_durable:
                keep_summary(ledger, summarise(self._state), self._journal.length)

    async def view(self) -> SessionSummary:
        self._journal.note_expiry()
        return summarise(self._state)

    async def answer(self, caller: Caller, answer: str, replaced: bool = False) -> None:
        """A person's reply to `request_human`. The session goes on.

        If a new grant has `replaced` it, it ends unless its plans still run: its agent could
        otherwise commit here what the new terms reject.
        """
        require_operator(caller, "answer a session")
        ends = replaced and not any(each.unfinished for each in self._state.campaigns.values())
        status = SessionStatus.COMPLETED if ends else SessionStatus.ACTIVE
        self._set_status(status, (SessionStatus.WAITING_FOR_HUMAN,), caller, answer)

    async def link(self, earlier_session_id: str, caller: Caller) -> None:
        """Takes over what an earlier session measured outside any plan."""
        require_operator(caller, "link a grant")
        if earlier_session_id not in self._state.lineage:
            earlier = load_session(self._journal.ledger, earlier_session_id)[0]
            terms = self._state.terms
            self._journal.record(
                link(terms, self._tasks, earlier, {None: None}, caller.name, now())
            )

    async def cancel(self, caller: Caller, reason: str = "") -> None:
        require_operator(caller, "cancel a session")
        if self._state.status is not SessionStatus.CANCELLED:
            self._set_status(SessionStatus.CANCELLED, OPEN_STATUSES, caller, reason)
        self.evaluations.end_all(EvaluationRunStatus.CANCELLED)
        for campaign_id, campaign in self._state.campaigns.items():
            if campaign.unfinished:
                await self.campaigns.cancel(campaign_id, caller, reason)
        await self._dispatcher.restrain()

    def _set_status(
        self, status: SessionStatus, after: Sequence[SessionStatus], caller: Caller, reason: str
    ) -> None:
        self._journal.note_expiry()
        if self._state.status not in after:
            raise ConflictError(f"the session is {self._state.status}")
        self._journal.record(
            SessionStatusSet(status=status, by=caller.name, at=now(), reason=reason)
        )
