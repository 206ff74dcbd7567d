"""The way in for proposals and commits. Plan runners and outside agents both come through here."""

from collections import Counter
from collections.abc import Mapping

from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import Journal
from qubitune.engine.session.dispatcher import Dispatcher
from qubitune.engine.session.evaluations import Evaluations
from qubitune.engine.session.vetoes import record_veto
from qubitune.gates.commits.commit import commit_target, decide_commit
from qubitune.gates.grants import authorise
from qubitune.ledger.restrictions import Restrictions
from qubitune.ledger.store import Append
from qubitune.ledger.streams import read_events
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.chip import qubits_of, target_phrase
from qubitune.model.errors import ConflictError, ForbiddenError
from qubitune.model.grant import Caller, Role
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action, HeldExecution, Proposal
from qubitune.model.session.commit import Commit, CommitRequest
from qubitune.model.session.events import (
    ActionConfirmed,
    ActionHeld,
    ActionProposed,
    ActionVetoed,
    CommitSettled,
    Event,
)
from qubitune.model.values.dependence import biased_in


class Actions:
    def __init__(
        self, journal: Journal, tasks: Tasks, dispatcher: Dispatcher, evaluations: Evaluations
    ) -> None:
        self._journal, self._state = journal, journal.state
        self._tasks, self._dispatcher, self._evaluations = tasks, dispatcher, evaluations
        self._values = ValueStore(journal.ledger, journal.state.terms.hardware_id)
        self._earlier_read: Counter[str] = Counter()
        self._verdicts = VerdictLog(journal.ledger, journal.state.terms.hardware_id)
        self._restrictions = Restrictions(journal.ledger, journal.state.terms.hardware_id)

    async def propose(
        self, proposal: Proposal, caller: Caller, plan_run_id: str | None = None
    ) -> Action:
        self._admit(caller)
        if earlier := authorise.earlier_action(self._state, proposal):
            return self._dispatcher.current(earlier.action_id)
        exclusion = self._exclusion(proposal.qid, caller, plan_run_id)
        action = authorise.decide(
            self._state, self._tasks, proposal, caller, now(), plan_run_id, exclusion
        )
        self._journal.record(ActionProposed(action=action))
        return action

    async def confirm(self, action_id: str, caller: Caller) -> Action:
        authorise.require_operator(caller, "confirm an action")
        action = self._state.action(action_id)
        if action.execution is None:
            if self._restrictions.is_revoked(action.asked_for_by):
                raise ForbiddenError(f"the token of {action.asked_for_by} has been revoked")
            authorise.require_dispatchable(self._state, action, False, now())
            if action.held:
                self._admit(action.held.caller)
                self._require_included(action, action.held.caller)
            if action.confirmed_by is None:
                self._journal.record(ActionConfirmed(action_id=action_id, by=caller.name, at=now()))
            if action.held:
                await self.execute(action_id, action.held.caller, action.held.reconfigure)
        return self._dispatcher.current(action_id)

    async def execute(
        self, action_id: str, caller: Caller, reconfigure: bool = False, hold: bool = False
    ) -> Action:
        """Dispatches the action, once however often it is asked.

        With `hold`, an action that awaits confirmation is dispatched when that comes.
        """
        self._admit(caller)
        action = self._state.action(action_id)
        if action.execution is None:
            authorise.require_dispatchable(self._state, action, reconfigure, now())
            self._require_included(action, caller)
            if not authorise.awaits_confirmation(self._state, action):
                self._dispatcher.dispatch(action, reconfigure)
            elif not hold:
                raise ConflictError("the action waits for an operator to confirm it")
            elif action.held is None:
                held = HeldExecution(caller=caller, reconfigure=reconfigure)
                self._journal.record(ActionHeld(action_id=action_id, held=held))
        return self._state.actions[action_id]

    async def get(self, action_id: str, wait_s: float | None = 0) -> Action:
        """Waits up to `wait_s` for a dispatched action to end."""
        return await self._dispatcher.wait(action_id, wait_s)

    async def page(self, start: int = 0, limit: int | None = None) -> list[Action]:
        """Oldest first."""
        action_ids = list(self._state.actions)[start:][:limit]
        return [self._dispatcher.current(action_id) for action_id in action_ids]

    async def veto(self, action_id: str, caller: Caller, reason: str) -> Action:
        """None of the action's candidates can be committed after this, nor can it start."""
        authorise.require_operator(caller, "veto a result")
        self._state.action(action_id)
        veto = ActionVetoed(action_id=action_id, by=caller.name, at=now(), reason=reason)
        record_veto(self._journal, veto)
        return self._dispatcher.current(action_id)

    async def commit(self, request: CommitRequest, caller: Caller) -> Commit:
        """Writes all of the candidates or none. A refusal is recorded as a failed commit."""
        key, unjudged = request.idempotency_key, {}
        if self._evaluations.has_evaluator and key not in self._state.commits_by_key:
            self._admit(caller)
            authorise.require_active(self._state, now())
            named = [self._state.action(ref.action_id) for ref in request.candidates]
            unjudged = await self._evaluations.before_commit(named, caller)
        # Nothing yields from here on, so these checks still hold when the commit is recorded.
        self._admit(caller)
        if earlier := self._state.commits_by_key.get(key):
            authorise.require_same_request(request, earlier.request)
            return earlier
        target = commit_target(self._state, request)
        self._adopt_vetoes()
        actions = [self._state.actions[ref.action_id] for ref in request.candidates]
        self._require_included(actions[0], caller)
        read_at = min((a.execution.stored_revision for a in actions if a.execution), default=0)
        biased = biased_in(key for a in actions if a.execution for key in a.execution.inputs)

        def prepare() -> tuple[Event, Mapping[str, Append]]:
            stored = self._values.current(target)
            since = self._values.history(target, read_at) if stored.revision > read_at else []
            cooldown = max((each.revision for each in since if each.cause == "cooldown"), default=0)
            writes: dict[str, Append] = {}
            # Before they are read, so that no change to the other qubits can come between.
            for qubit in {*qubits_of(target), *biased} - {target}:
                writes |= self._values.unchanged(qubit)
            objections = dict(unjudged)
            for action_id in {ref.action_id for ref in request.candidates}:
                writes |= self._verdicts.unchanged(action_id)
                if verdict := self._verdicts.rejection(action_id):
                    objections[action_id] = f"was rejected by {verdict}"
            commit, values = decide_commit(
                *(self._state, self._tasks, request, stored, caller.name, now()),
                cooldown_revision=cooldown,
                objections=objections,
                beside=self._values.beside(target, biased),
            )
            writes = writes | self._values.change(target, values) if values else {}
            return CommitSettled(commit=commit), writes

        self._journal.record_against(prepare)
        return self._state.commits_by_key[key]

    def _admit(self, caller: Caller) -> None:
        authorise.require_member(self._state, caller)
        if caller.revocable and self._restrictions.is_revoked(caller.name):
            raise ForbiddenError(f"the token of {caller.name} has been revoked")
        self._journal.note_expiry()

    def _adopt_vetoes(self) -> None:
        """A carried result may have been vetoed since, in the session that it came from."""
        for session_id in self._state.lineage[1:]:
            events = read_events(self._journal.ledger, session_id, self._earlier_read[session_id])
            for event in events:
                carried = isinstance(event, ActionVetoed) and self._state.actions.get(
                    event.action_id
                )
                if carried and not carried.veto:
                    self._journal.record(event)
            self._earlier_read[session_id] += len(events)

    def _require_included(self, action: Action, caller: Caller) -> None:
        if exclusion := self._exclusion(action.proposal.qid, caller, action.plan_run_id):
            raise ConflictError(exclusion)

    def _exclusion(self, target: str | None, caller: Caller, plan_run_id: str | None) -> str | None:
        """An operator may still look into an excluded qubit by hand."""
        if target is None or (caller.role is Role.OPERATOR and plan_run_id is None):
            return None
        excluded = self._restrictions.excluded()
        barred = (each for each in (target, *qubits_of(target)) if each in excluded)
        return next((f"{target_phrase(t)} was excluded by {excluded[t]}" for t in barred), None)
