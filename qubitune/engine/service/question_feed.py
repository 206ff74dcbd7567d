"""Turns what sessions record into questions for an operator, and notes each campaign's end.

Everything here is derived from the sessions' state, so a restart misses nothing.
"""

from collections.abc import Iterator

from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.reports import campaign_progress
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions, is_open, is_working
from qubitune.gates.state.campaign import PLATFORM, CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.ledger.values import ValueStore
from qubitune.model.server_records import Question
from qubitune.model.statuses import ActionDecision, ActionType, CampaignStatus, SessionStatus


class QuestionFeed:
    def __init__(self, server_log: ServerLog, sessions: Sessions, values: ValueStore) -> None:
        self._server_log, self._sessions, self._values = server_log, sessions, values
        self._failed_at_revision: dict[str, int] = {}
        self._seen: dict[str, tuple[int, bool]] = {}

    def look(self) -> None:
        for session_id in list(self._server_log.watched):
            mirror = self._sessions.mirror(session_id)
            state = mirror.state
            if (mark := (mirror.length, is_open(state))) == self._seen.get(session_id):
                continue
            self._review(state)
            self._seen[session_id] = mark
            if not mark[1] and not is_working(state):
                self._server_log.record("session_settled", PLATFORM, session_id=session_id)
                del self._seen[session_id]
        self._close_resolved()

    def close(self, question: Question, status: str, answer: str, by: str = PLATFORM) -> None:
        """A person's answer stands even if its effect has just been seen to close the question."""
        if by != PLATFORM or question.question_id in self._server_log.open_questions:
            changes = {"status": status, "answer": answer, "answered_by": by}
            self._server_log.record(
                "question_closed", by, question=question.model_copy(update=changes)
            )

    def _close_resolved(self) -> None:
        """A qubit's question lasts as long as its failure, which any process may end."""
        for question in list(self._server_log.open_questions.values()):
            target = question.target
            if not target or self._values.revision(target) == self._failed_at_revision.get(target):
                continue
            if (stored := self._values.current(target)).failures:
                self._failed_at_revision[target] = stored.revision
            elif stored.cause == "dismissal":
                self.close(question, "dismissed", stored.reason, stored.by)
            else:
                self.close(question, "superseded", "what failed has succeeded since")

    def _review(self, state: SessionState) -> None:
        session_id, server_log = state.terms.session_id, self._server_log
        waiting = {question.question_id: question for question in _questions(state)}
        by_target = {}
        for question in list(server_log.open_questions.values()):
            if question.watch_id:
                continue
            if question.session_id == session_id and question.question_id not in waiting:
                self.close(question, "superseded", "it no longer waits for an answer")
            elif question.target:
                by_target[question.target] = question
        for question in waiting.values():
            if question.question_id not in server_log.questions:
                if earlier := by_target.pop(question.target or "", None):
                    self.close(earlier, "superseded", f"see {question.question_id}")
                server_log.record("question_asked", question.asked_by, question=question)
                by_target[question.target or question.question_id] = question
        for campaign in state.campaigns.values():
            if not campaign.unfinished:
                self._note_end(state, campaign)

    def _note_end(self, state: SessionState, campaign: CampaignState) -> None:
        """A resumed campaign ends again, further on."""
        campaign_id = campaign.campaign.campaign_id
        moves = sum(run.state.advances for runs in campaign.runs.values() for run in runs)
        if (key := f"{campaign_id}.{moves}") not in self._server_log.announced_endings:
            progress = campaign_progress(state, campaign)
            chip = state.terms.chip_id + (" (simulated)" if state.terms.simulated else "")
            self._server_log.record(
                "campaign_ended",
                PLATFORM,
                key=key,
                reason=f"{progress.status}: {progress.passed} of {progress.counted} "
                f"of {chip} passed",
                session_id=state.terms.session_id,
                campaign_id=campaign_id,
                targets=[target for target in campaign.runs if campaign.stopped_run(target)],
            )


def _questions(state: SessionState) -> Iterator[Question]:
    session_id = state.terms.session_id
    if state.status is SessionStatus.CANCELLED:
        return
    if state.awaits_answer:
        action = next(
            each
            for each in reversed(state.actions.values())
            if each.proposal.action_type is ActionType.REQUEST_HUMAN
            and each.decision is ActionDecision.AUTHORIZED
        )
        yield Question(
            question_id=action.action_id,
            session_id=session_id,
            text=action.proposal.diagnosis,
            asked_by=action.proposed_by,
            asked_at=action.created_at,
        )
    for campaign_id, campaign in state.campaigns.items():
        if campaign.status is CampaignStatus.CANCELLED:
            continue
        if campaign.status is CampaignStatus.PAUSED and campaign.status_set_by == PLATFORM:
            yield Question(
                question_id=f"{campaign_id}.pause{campaign.status_changes}",
                session_id=session_id,
                campaign_id=campaign_id,
                text=campaign.status_reason,
                asked_by=PLATFORM,
                asked_at=now(),
            )
        for target in campaign.runs.keys() - campaign.unfinished:
            if campaign.is_skipped(target):
                continue  # It goes on with the answer to its qubit's question.
            run = campaign.stopped_run(target)
            if run and (ending := run.state.cursor.ending) and not run.is_left_out(run.state):
                yield Question(
                    question_id=f"{run.run_id}.{run.state.advances}",
                    session_id=session_id,
                    campaign_id=campaign_id,
                    target=target,
                    text=ending.reason,
                    failure_class=ending.failure_class,
                    asked_by=campaign.campaign.submitted_by.name,
                    asked_at=now(),
                )
