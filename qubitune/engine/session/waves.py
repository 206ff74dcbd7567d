"""The watch's way in: one call measures a set of targets at once, with an agent's checks."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.measuring.orders import runner_of
from qubitune.engine.records.journal import Journal
from qubitune.engine.session.actions import Actions
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller
from qubitune.model.session.action import Action, Proposal
from qubitune.model.session.commit import CandidateRef, Commit, CommitRequest
from qubitune.model.statuses import ActionDecision

if TYPE_CHECKING:
    from qubitune.engine.measuring.hardware_lock import HardwareLock


class Waves:
    """The watch is alone in its session, so each request is bound to the state as it stands."""

    def __init__(self, journal: Journal, actions: Actions, lock: "HardwareLock") -> None:
        self._state, self._actions, self._lock = journal.state, actions, lock

    async def measure(self, proposals: Sequence[Proposal], caller: Caller) -> list[Action]:
        """One for each of several targets. Returns once all have ended, and is safe to repeat."""
        runners = [runner_of(self._state.terms.session_id, each.qid or "") for each in proposals]
        await retry_briefly(lambda: self._lock.expect(runners))
        return await asyncio.gather(*map(self._run, proposals, runners, [caller] * len(runners)))

    async def commit(self, action_id: str, names: Sequence[str], caller: Caller) -> Commit:
        execution = self._state.action(action_id).execution
        assert execution
        request = CommitRequest(
            idempotency_key=action_id,
            expected_target_version=self._state.target_versions[execution.qid],
            candidates=tuple(
                CandidateRef(action_id=action_id, task_id=execution.task_id, parameter_name=name)
                for name in names
            ),
        )
        return await self._actions.commit(request, caller)

    async def _run(self, proposal: Proposal, runner: str, caller: Caller) -> Action:
        target = proposal.qid or ""
        try:
            version = {"expected_target_version": self._state.target_versions[target]}
            action = await self._actions.propose(proposal.model_copy(update=version), caller)
            if action.decision is not ActionDecision.AUTHORIZED:
                return action
            try:
                await self._actions.execute(action.action_id, caller)
            except ConflictError as refusal:  # It never started.
                return action.model_copy(update={"reason": str(refusal)})
            return await self._actions.get(action.action_id, None)
        finally:
            await retry_briefly(lambda: self._lock.stop_expecting([runner], [target]))
