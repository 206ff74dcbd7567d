"""The parts of a server, put together on a host."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal

from qubitune.engine.apply.apply import Applier
from qubitune.engine.core.runtime import BackgroundTasks
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.service.campaign_control import CampaignControl
from qubitune.engine.service.directory import Directory
from qubitune.engine.service.orders import Orders
from qubitune.engine.service.question_feed import QuestionFeed
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions, is_open
from qubitune.engine.service.takeover import Takeover
from qubitune.engine.service.tokens import FIRST_OPERATOR, Tokens
from qubitune.engine.service.upkeep import Upkeep
from qubitune.engine.service.watch.standing_watch import StandingWatch
from qubitune.engine.service.webhook import Webhook
from qubitune.engine.session.session import Session
from qubitune.engine.watch.watcher import Recoveries
from qubitune.gates.grants import authorise
from qubitune.graph.targets import Selector
from qubitune.model.apply import Apply, ApplyRequest, Keep
from qubitune.model.chip import Selection, TargetKind, target_kind
from qubitune.model.errors import (
    BadInputError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    Problem,
    UnavailableError,
)
from qubitune.model.grant import Caller, GrantTerms, Role
from qubitune.model.server_records import Continuation, Question, Token
from qubitune.model.session.action import Action, Request
from qubitune.model.session.commit import Commit, CommitRequest
from qubitune.model.session.evaluation import STATISTICAL_EVALUATOR, EvaluationRun
from qubitune.model.statuses import CampaignStatus, CommitStatus

# A lock that is restarting waits for playing jobs, and a status must not.
_LOCK_ANSWER_S = 1.0


class Service:
    def __init__(
        self,
        host: Host,
        operator_secret: str,
        recoveries: Recoveries,
        webhook: Webhook | None = None,
        applier: Applier | None = None,
        watch_speed: float = 1.0,
    ) -> None:
        self.host, self.host_config, self.applier, self._webhook = (
            host,
            host.host_config,
            applier,
            webhook,
        )
        self.server_log = server_log = ServerLog(host.ledger, host.host_config.hardware_id)
        self.sessions = sessions = Sessions(host, server_log)
        self.directory = Directory(host, sessions)
        self.tokens = Tokens(server_log, sessions, operator_secret)
        self.question_feed = QuestionFeed(server_log, sessions, host.values)
        self.control = CampaignControl(
            host, server_log, sessions, self.directory, self.tokens, self.question_feed
        )
        self.takeover = Takeover(host, server_log, sessions)
        self.orders = Orders(
            host.ledger, host.host_config.hardware_id, host.host_config.chip, host.tasks, server_log
        )
        self.watch = StandingWatch(
            host, server_log, sessions, self.question_feed, recoveries, applier, watch_speed
        )
        self.stopping = False
        self._upkeep = Upkeep(host, server_log, sessions, self.question_feed)
        self._background = BackgroundTasks()

    def note_evaluator(self, name: str, may_drop_model: bool) -> None:
        """A forgotten option must not commit what a model would have vetoed."""
        if name == (earlier := self.server_log.evaluator_name):
            return
        if name == STATISTICAL_EVALUATOR and not may_drop_model:
            raise BadInputError(
                f"{earlier} steered the last server; give --model and --model-url again, "
                "or --without-model to commit without its say"
            )
        self.server_log.record("evaluator_changed", FIRST_OPERATOR.name, reason=name)

    async def start(self) -> None:
        """Takes up whatever the last server left unfinished."""
        if self._webhook:
            self._background.start(self._webhook.attach(self.server_log))
        await self._upkeep.take_up()
        self._background.start(self._upkeep.keep_watch())
        self._background.start(self._upkeep.keep_runners())
        self._background.start(self.watch.keep_telling())
        self._background.start(self.watch.keep())

    async def close(self) -> None:
        self.stopping = True
        await self._background.cancel()
        if self.applier:
            await self.applier.close()

    def require_chip(self, chip_id: str | None) -> None:
        if chip_id not in (None, self.host_config.chip.id):
            raise NotFoundError(f"no chip {chip_id}; this server has {self.host_config.chip.id}")

    def target(self, spelling: str, kind: TargetKind | None = None) -> str:
        try:
            target = self.host_config.chip.target(spelling)
        except ValueError as error:
            raise NotFoundError(str(error)) from None
        if kind not in (None, target_kind(target)):
            raise NotFoundError(f"{spelling} is a {target_kind(target)}, and not a {kind}")
        return target

    def selector(self) -> Selector:
        chip = self.host_config.chip
        return Selector(chip, lambda: self.host.values.of_chip(chip), now())

    def select(self, selection: Selection) -> list[str]:
        return self.selector().named(selection)

    def acting_on(
        self, campaign_id: str, caller: Caller, as_runner_of: str | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """The campaign's session. Nobody outside may move a plan that the server runs."""
        state, campaign = self.directory.campaign(campaign_id, caller)
        if as_runner_of is not None:
            if campaign.campaign.hosted:
                raise ForbiddenError("the server runs this campaign's plans itself")
            if (run := state.runs.get(as_runner_of)) is None or run.campaign_id != campaign_id:
                raise NotFoundError(f"the campaign has no plan run {as_runner_of}")
        return self.sessions.acting(state.terms.session_id, caller)

    def questions(self, caller: Caller, open_only: bool) -> list[Question]:
        """Newest first."""
        self.question_feed.look()
        questions = self.server_log.open_questions if open_only else self.server_log.questions
        own = caller.session_id
        return [each for each in reversed(questions.values()) if own in (None, each.session_id)]

    async def answer(
        self, question_id: str, answer: str, terms: GrantTerms | None, caller: Caller
    ) -> Continuation:
        question = self.server_log.open_questions.get(question_id)
        if question is None or question.watch_id is None:
            return await self.control.answer(question_id, answer, terms, caller)
        if terms is not None:
            advice = "a watch is renewed under its own terms; for others, order a new one"
            raise BadInputError([Problem("grant", advice)])
        return await self.watch.answer(question, answer, caller)

    async def hardware_quiet(self) -> bool:
        """Whether nothing plays on the chip, and nothing will until someone asks for it."""
        if self.watch.may_play():
            return False
        unsettled: set[tuple[str, str | None]] = set()
        for state in map(self.sessions.state, self.server_log.watched):
            statuses = (each.status for each in state.campaigns.values())
            if is_open(state) and CampaignStatus.RUNNING in statuses:
                return False
            for action in state.actions.values():
                if action.execution_status.in_flight:
                    run = state.runs.get(action.plan_run_id or "")
                    unsettled.add((state.terms.session_id, run.campaign_id if run else None))
        with suppress(UnavailableError, TimeoutError):
            return await asyncio.wait_for(self.host.lock.is_quiet(list(unsettled)), _LOCK_ANSWER_S)
        return False

    def unconfirmed(self) -> list[Action]:
        """The measurements that wait for an operator, oldest first."""
        tokens = self.server_log.tokens
        waiting = [
            action
            for state in filter(is_open, map(self.sessions.state, self.server_log.watched))
            for action in state.actions.values()
            if authorise.awaits_confirmation(state, action)
            and not ((token := tokens.get(action.asked_for_by)) and token.revoked_at)
            and not ((run := state.runs.get(action.plan_run_id or "")) and run.state.cursor.ending)
        ]
        return sorted(waiting, key=lambda action: action.created_at)

    async def revoke(self, name: str, caller: Caller) -> Token:
        """What the token left waiting is declined, or its plans would wait for ever."""
        waiting = [action for action in self.unconfirmed() if action.asked_for_by == name]
        token = self.tokens.revoke(name, caller)
        await self.watch.stop_if_revoked()
        for action in waiting:
            reason = f"the token of {name} has been revoked"
            await self.veto(action.session_id, action.action_id, reason, caller)
        return token

    async def commit(self, session_id: str, request: CommitRequest, caller: Caller) -> Commit:
        """Raises if it was refused, since some clients take any answer for success."""
        async with self.sessions.acting(session_id, caller) as session:
            commit = await session.actions.commit(request, caller)
        if commit.status is CommitStatus.FAILED:
            raise ConflictError(commit.refusal)
        return commit

    async def veto(self, session_id: str, action_id: str, reason: str, caller: Caller) -> Action:
        """A carried result is also vetoed where it was measured, which is where others look."""
        origin = self.sessions.read(session_id, caller).action(action_id).session_id
        for each in dict.fromkeys((origin, session_id)):
            async with self.sessions.acting(each, caller) as session:
                action = await session.actions.veto(action_id, caller, reason)
        return action

    async def apply(
        self,
        session_id: str,
        commit_id: str,
        request: Request,
        push: bool,
        caller: Caller,
        keep: Keep | None,
    ) -> Apply:
        state = self.sessions.read(session_id, caller)
        authorise.require_member(state, caller)
        if keep:
            authorise.require_operator(caller, "decide between the lab's value and ours")
        commit = state.commit(commit_id)
        authorise.require_active(state, now())
        authorise.require_current(state, request, commit.qid)
        if self.applier is None:
            raise ConflictError("this server has no parameter folder; start it with --folder")
        key = request.idempotency_key
        order = ApplyRequest(commit_ids=(commit_id,), idempotency_key=key, push=push, keep=keep)
        return await self.applier.request(order, caller.name)

    async def evaluate(
        self, task_ids: Sequence[str], trigger: Literal["single", "bulk"], caller: Caller
    ) -> EvaluationRun:
        """In the session of the first result; the run skips those of any other."""
        session_id = caller.session_id
        for task_id in task_ids if session_id is None else ():
            try:
                session_id = (await self.directory.task(task_id, caller)).session_id
                break
            except NotFoundError:
                continue
        if session_id is None:
            raise BadInputError([Problem("task_ids", "none of these is a task result")])
        if caller.role is Role.AGENT and not is_open(self.sessions.state(session_id)):
            raise ConflictError("the session has ended")  # A model's answers are paid for.
        async with self.sessions.acting(session_id, caller) as session:
            return await session.evaluations.start(task_ids, caller, trigger)
