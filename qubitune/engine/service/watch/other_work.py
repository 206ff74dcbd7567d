"""What people, agents and campaigns are working on, which a watch leaves alone."""

from datetime import datetime, timedelta
from typing import NamedTuple

from qubitune.engine.core.wall_clock import now
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions, is_open
from qubitune.gates.grants.authorise import awaits_confirmation
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.model.chip import Chip
from qubitune.model.grant import Role
from qubitune.model.statuses import ActionDecision, CampaignStatus
from qubitune.model.watch.order import WATCH

RECENT = timedelta(minutes=5)
"""Time to look at a result and commit it, which a commit by the watch would get refused."""


class _Steps(NamedTuple):
    """Of a session's single steps, as of one length of its stream."""

    length: int
    pending: set[str]
    last_at: dict[str, datetime]


class OtherWork:
    def __init__(self, chip: Chip, server_log: ServerLog, sessions: Sessions) -> None:
        self._qubits, self._server_log, self._sessions = set(chip.qubits), server_log, sessions
        self._steps: dict[str, _Steps] = {}

    def targets(self) -> set[str]:
        if self.is_chip_paused():
            return self._qubits
        busy, since, earlier, self._steps = set[str](), now() - RECENT, self._steps, {}
        for session_id in self._server_log.watched:
            mirror = self._sessions.mirror(session_id)
            if (steps := earlier.get(session_id)) is None or steps.length != mirror.length:
                steps = _single_steps(mirror.state, mirror.length)
            self._steps[session_id] = steps
            if is_open(mirror.state):
                busy |= steps.pending
                busy.update(target for target, at in steps.last_at.items() if at > since)
                busy.update(*(each.unfinished for each in _campaigns_of_others(mirror.state)))
        return busy

    def is_chip_paused(self) -> bool:
        """An operator pauses a campaign to get quiet hardware, and that takes the whole chip."""
        tokens = self._server_log.tokens
        return any(
            each.unfinished
            and each.is_paused_on_request
            and not ((token := tokens.get(each.status_set_by)) and token.role is Role.AGENT)
            for state in filter(is_open, map(self._sessions.state, self._server_log.watched))
            for each in state.campaigns.values()
        )


def _campaigns_of_others(state: SessionState) -> list[CampaignState]:
    """The server follows a session of the watch's own once an operator has acted in it."""
    return [
        each
        for each in state.campaigns.values()
        if each.campaign.submitted_by.name != WATCH and each.status is not CampaignStatus.CANCELLED
    ]


def _single_steps(state: SessionState, length: int) -> _Steps:
    steps = _Steps(length, set(), {})
    for action in state.actions.values():
        target, is_own = action.proposal.qid, action.proposed_by == WATCH
        if not target or is_own or action.decision is not ActionDecision.AUTHORIZED:
            continue
        if action.plan_run_id:  # Its campaign speaks for it.
            continue
        if action.execution_status.in_flight or awaits_confirmation(state, action):
            steps.pending.add(target)
        else:
            steps.last_at[target] = action.ended_at or action.created_at
    return steps
