"""Starting campaigns, and going on after a person has answered."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.records.value_changes import dismiss_failures
from qubitune.engine.service.directory import Directory
from qubitune.engine.service.question_feed import QuestionFeed
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions, is_open
from qubitune.engine.service.tokens import Tokens
from qubitune.gates.grants.admission import trial_problems
from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.linking import remaining_plans, renewed_grant
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.model.chip import target_phrase
from qubitune.model.errors import BadInputError, ConflictError, LimitError, NotFoundError
from qubitune.model.grant import Caller, Grant, GrantTerms, Identity, Role
from qubitune.model.server_records import Continuation, IssuedToken, Question
from qubitune.model.session.campaign import CampaignRequest
from qubitune.model.statuses import CampaignStatus

MAX_OPEN_CAMPAIGNS = 32


class Receipt(NamedTuple):
    """Recognises a submission that is sent again."""

    key: str = ""
    fingerprint: str = ""


class CampaignControl:
    def __init__(
        self,
        host: Host,
        server_log: ServerLog,
        sessions: Sessions,
        directory: Directory,
        tokens: Tokens,
        question_feed: QuestionFeed,
    ) -> None:
        self._host, self._server_log, self._sessions = host, server_log, sessions
        self._directory, self._tokens, self._question_feed = directory, tokens, question_feed
        # One at a time, so that the limit is exact and no plan is taken over twice.
        self._turn = asyncio.Lock()

    def require_room(self) -> None:
        states = filter(is_open, map(self._sessions.state, self._server_log.watched))
        count = sum(bool(each.unfinished) for state in states for each in state.campaigns.values())
        if count >= MAX_OPEN_CAMPAIGNS:
            raise LimitError(f"{count} campaigns are open, the limit; wait for one or cancel one")

    def earlier_campaign(self, receipt: Receipt) -> str | None:
        fingerprint, campaign_id = self._server_log.submissions.get(receipt.key, (None, None))
        if campaign_id and fingerprint != receipt.fingerprint:
            raise ConflictError("the idempotency key was already used with other arguments")
        return campaign_id

    async def submit(
        self,
        request: CampaignRequest,
        under: str | tuple[Grant, Identity],
        caller: Caller,
        hosted: bool,
        receipt: Receipt,
    ) -> str:
        """`under` is a session, or the grant of a new one that ends with the campaign."""
        async with self._turn:
            if earlier := self.earlier_campaign(receipt):
                return earlier
            self.require_room()
            session_id = under if isinstance(under, str) else self._sessions.open(*under, caller)
            async with self._sessions.acting(session_id, caller):
                campaign_id = await self._host.submit(
                    session_id, request, caller, hosted, completes_session=session_id != under
                )
            self._server_log.record(
                "campaign_submitted",
                caller.name,
                key=receipt.key,
                fingerprint=receipt.fingerprint,
                session_id=session_id,
                campaign_id=campaign_id,
            )
            return campaign_id

    async def resume(
        self,
        campaign_id: str,
        targets: Sequence[str],
        terms: GrantTerms | None,
        caller: Caller,
        answer: str = "",
        is_answer: bool = False,
    ) -> Continuation:
        """Ends a pause, and lets the stopped plans of `targets` go on where they stopped.

        They need a linked grant if `terms` asks for one, or if the old rights have lapsed.
        """
        require_operator(caller, "resume a campaign")
        async with self._turn:
            self._question_feed.look()
            state, campaign = self._directory.campaign(campaign_id, caller)
            if not (targets or campaign.unfinished) and is_open(state):
                targets = campaign.failed_together
            stopped = self._resumable(campaign, targets)
            lapsed = not is_open(state) or not self._tokens.is_valid(campaign.campaign.submitted_by)
            needs_link = terms is not None or (lapsed and bool(stopped))
            if needs_link and not stopped:
                raise ConflictError("a new grant is for stopped plans, and none of them is named")
            stays_paused = is_answer and campaign.is_paused_on_request
            if needs_link and stays_paused:
                raise ConflictError(
                    f"{campaign.status_set_by} has paused the campaign, and a new grant would "
                    "measure at once; resume it first"
                )
            if not (stopped or campaign.unfinished):
                example = next(filter(campaign.stopped_run, campaign.runs), None)
                advice = f"; name the stopped qubits as targets, such as {example}"
                raise ConflictError("the campaign has ended" + (advice if example else ""))
            if needs_link or (stopped and not campaign.unfinished):
                self.require_room()
            session_id = state.terms.session_id
            questions = [
                q for q in self._server_log.open_questions.values() if q.campaign_id == campaign_id
            ]
            going_on = Continuation(
                session_id=session_id, campaign_id=campaign_id, paused=stays_paused
            )
            if needs_link:
                going_on = await self._link_plans(state, campaign, stopped, terms, caller)
            else:
                async with self._sessions.acting(session_id, caller) as session:
                    stopped = await session.campaigns.resume(
                        campaign_id, caller, stopped, answer, is_answer
                    )
                    await self._host.run_plans(session_id, campaign_id)
            for question in questions:
                if question.target in stopped if question.target else not needs_link:
                    self._question_feed.close(question, "answered", answer, caller.name)
            return going_on

    async def answer(
        self, question_id: str, answer: str, terms: GrantTerms | None, caller: Caller
    ) -> Continuation:
        question = self._open_question(question_id, caller)
        if question.campaign_id:
            targets = [question.target] if question.target else []
            return await self.resume(
                question.campaign_id, targets, terms, caller, answer, is_answer=True
            )
        async with self._turn:
            self._open_question(question_id, caller)
            state = self._sessions.state(question.session_id)
            going_on = Continuation(session_id=question.session_id)
            if terms is not None or not is_open(state):
                going_on = await self._link_session(state, question, terms, caller)
            if is_open(state):
                async with self._sessions.acting(question.session_id, caller) as session:
                    await session.answer(caller, answer, going_on.linked)
            self._question_feed.close(question, "answered", answer, caller.name)
            return going_on

    def dismiss(self, question_id: str, answer: str, caller: Caller) -> Question:
        """A stopped plan stays stopped, and its qubit no longer counts as failed."""
        question = self._open_question(question_id, caller)
        holds_work_up = question.target is None and question.watch_id is None
        if holds_work_up and is_open(self._sessions.state(question.session_id)):
            raise ConflictError("work waits on this question; answer it, or cancel that work")
        if question.target:
            hardware_id = self._host.host_config.hardware_id
            dismiss_failures(self._host.ledger, hardware_id, [question.target], caller.name, answer)
        self._question_feed.close(question, "dismissed", answer, caller.name)
        return self._server_log.questions[question_id]

    def _open_question(self, question_id: str, caller: Caller) -> Question:
        require_operator(caller, "answer a question")
        self._question_feed.look()
        if (question := self._server_log.questions.get(question_id)) is None:
            raise NotFoundError(f"no question {question_id}")
        if question.status != "open":
            raise ConflictError(f"the question is {question.status}: {question.answer}")
        return question

    def _resumable(self, campaign: CampaignState, targets: Sequence[str]) -> list[str]:
        if campaign.status is CampaignStatus.CANCELLED:
            raise ConflictError("the campaign was cancelled")
        campaign_id, taken_over = campaign.campaign.campaign_id, self._server_log.continued_in
        stopped = [
            t
            for t in campaign.with_skipped(targets)
            if t in campaign.runs and campaign.stopped_run(t)
        ]
        left = [target for target in stopped if (campaign_id, target) not in taken_over]
        if stopped and not left:
            session_id = taken_over[campaign_id, stopped[0]]
            raise ConflictError(
                f"{target_phrase(stopped[0])} has gone on in the session {session_id}"
            )
        return left

    async def _link_plans(
        self,
        state: SessionState,
        campaign: CampaignState,
        targets: Sequence[str],
        terms: GrantTerms | None,
        caller: Caller,
    ) -> Continuation:
        request, earlier = remaining_plans(campaign, targets), campaign.campaign
        if earlier.hosted and (
            unknown := {plan.planner_name for plan in request.plans} - set(self._host.planners)
        ):
            raise ConflictError(f"this server has no planner '{min(unknown)}'")
        grant = renewed_grant(state.terms.grant, terms or GrantTerms(), request)
        self._require_fit(grant, request, caller)
        session_id = self._sessions.open(grant, state.terms.identity, caller)
        token = self._token_for(earlier.submitted_by.name, session_id, caller)
        submitter = token.caller if token else caller
        campaign_id, earlier_id = f"c-{secrets.token_hex(6)}", state.terms.session_id
        async with self._sessions.acting(session_id, caller) as session:
            await retry_briefly(
                lambda: session.campaigns.carry_on(
                    campaign_id, earlier_id, earlier.campaign_id, targets, submitter, caller
                )
            )
            self._server_log.record(
                "grant_linked",
                caller.name,
                session_id=earlier_id,
                campaign_id=earlier.campaign_id,
                targets=targets,
                continued_in=session_id,
            )
            await self._host.run_plans(session_id, campaign_id)
        return Continuation(
            session_id=session_id, campaign_id=campaign_id, linked=True, token=token
        )

    async def _link_session(
        self, state: SessionState, question: Question, terms: GrantTerms | None, caller: Caller
    ) -> Continuation:
        grant = renewed_grant(state.terms.grant, terms or GrantTerms(), None)
        session_id = self._sessions.open(grant, state.terms.identity, caller)
        async with self._sessions.acting(session_id, caller) as session:
            await retry_briefly(lambda: session.link(question.session_id, caller))
        self._server_log.record(
            "grant_linked", caller.name, session_id=question.session_id, continued_in=session_id
        )
        token = self._token_for(question.asked_by, session_id, caller)
        return Continuation(session_id=session_id, linked=True, token=token)

    def _require_fit(self, grant: Grant, request: CampaignRequest, caller: Caller) -> None:
        """Before the session exists, so that a refusal leaves nothing behind."""
        require_operator(caller, "grant a session")
        host, stored = self._host, self._host.values.of(grant.qids)
        chip = host.host_config.chip
        if problems := trial_problems(request, grant, chip, host.tasks, stored, now()):
            raise BadInputError(problems)

    def _token_for(self, name: str, session_id: str, caller: Caller) -> IssuedToken | None:
        """An agent goes on as an agent, unless its token was revoked."""
        earlier = self._server_log.tokens.get(name)
        if earlier is None or earlier.role is not Role.AGENT or earlier.revoked_at:
            return None
        new_name = f"{name.partition('@')[0]}@{session_id}"
        return self._tokens.issue(new_name, Role.AGENT, session_id, caller)
