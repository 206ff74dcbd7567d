"""What callers do with a server's watch: order it, read it, change it, and check the chip."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import Literal

from qubitune.engine.apply.apply import Applier
from qubitune.engine.core.logs import logger_of
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.service.question_feed import QuestionFeed
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions
from qubitune.engine.service.watch.keeper import Keeper, standing_order
from qubitune.engine.service.watch.news import WatchNews
from qubitune.engine.service.watch.other_work import OtherWork
from qubitune.engine.watch import orders
from qubitune.engine.watch.check import check
from qubitune.engine.watch.clock import LOOK_EVERY_S, WatchClock
from qubitune.engine.watch.report import watch_report
from qubitune.engine.watch.right_of_way import RightOfWay
from qubitune.engine.watch.watcher import Recoveries, Watcher
from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.state.campaign import PLATFORM
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import is_coupling
from qubitune.model.errors import (
    BadInputError,
    ConflictError,
    ForbiddenError,
    Problem,
    QubituneError,
)
from qubitune.model.grant import Caller, Role
from qubitune.model.server_records import Continuation, Question
from qubitune.model.watch.order import WatchOrder, WatchTerms, Window
from qubitune.model.watch.report import CheckReport, WatchReport
from qubitune.model.watch.spec import Spec
from qubitune.model.watch.status import WatchStatus
from qubitune.watch.facts import is_calibrated

Moment = float | datetime
"""Seconds from now on the watch's clock, or a real time."""

MAX_SPEED = 1_000_000
_SERVER = Caller(name=PLATFORM, role=Role.OPERATOR)

_log = logger_of(__name__)


class StandingWatch:
    def __init__(
        self,
        host: Host,
        server_log: ServerLog,
        sessions: Sessions,
        questions: QuestionFeed,
        recoveries: Recoveries,
        applier: Applier | None,
        speed: float,
    ) -> None:
        config = host.host_config
        if not 1 <= speed <= MAX_SPEED:
            raise BadInputError([Problem("--watch-speed", f"must be from 1 to {MAX_SPEED:,}")])
        if speed != 1 and not config.virtual_clock:
            advice = "is for a twin's virtual clock, and this chip runs in real time"
            raise BadInputError([Problem("--watch-speed", advice)])
        self._host, self._server_log, self._questions = host, server_log, questions
        self._applier, self._checks = applier, 0
        self.store = store = WatchStore(host.ledger, config.hardware_id)
        order = store.order()
        reached_s = max(store.progress().at_s, order.start_s) if order else 0.0
        self._clock = clock = WatchClock(host, speed, reached_s)
        self._others = others = OtherWork(config.chip, server_log, sessions)
        self._news = WatchNews(config, store, server_log, questions)
        self._keeper = Keeper(
            store,
            clock,
            lambda: Watcher(host, clock, recoveries, applier, others.targets),
            self._news.tell_trouble,
        )
        self._right_of_way: RightOfWay | None = None

    async def keep(self) -> None:
        await self._keeper.keep()

    async def keep_telling(self) -> None:
        while True:
            try:
                await self.stop_if_revoked()
                self._news.look()
            except QubituneError as error:
                _log.warning("the watch cannot be followed just now: %s", error)
            await asyncio.sleep(LOOK_EVERY_S)

    async def require_fit(self, terms: WatchTerms, specs: Mapping[str, Spec]) -> None:
        if terms.apply and self._applier is None:
            raise ConflictError("this server has no parameter folder; start it with --folder")
        orders.require_bounded(terms.hours, self._host.host_config.virtual_clock)
        stored = self._host.values.current
        if not any(is_calibrated(t, stored(t)) for t in specs if not is_coupling(t)):
            raise ConflictError("none of these qubits is calibrated; submit the plan tuneup first")
        if terms.apply and self._applier:
            await asyncio.to_thread(self._applier.require_usable)

    async def place(self, terms: WatchTerms, specs: Mapping[str, Spec], caller: Caller) -> None:
        """`require_fit` has accepted it."""
        now_s = await self._clock.now_s()
        await self._clock.catch_up()
        self._news.look()  # A restart finds the news of the latest order only.
        await orders.place(self._host, terms, specs, caller, now_s, on_server=True)
        self._news.look()

    async def status(self) -> WatchStatus:
        config, now_s = self._host.host_config, await self._clock.now_s()

        def read() -> WatchReport:
            with closing(config.storage.open_to_read()) as ledger:
                return watch_report(ledger, config.hardware_id, config.chip, now_s)

        report, order = await asyncio.to_thread(read), self.store.order()
        assert order
        return WatchStatus(
            **dict(report),
            terms=order.terms,
            windows=order.windows_after(now_s),
            approved_by=order.approved_by,
            approved_at=order.approved_at,
            on_server=order.on_server,
            start_s=order.start_s,
            now_s=now_s,
            speed=self._clock.pace,
            trouble=self._keeper.trouble if standing_order(self.store) else "",
        )

    async def renew(self, hours: float | None, caller: Caller) -> None:
        now_s, is_virtual = await self._clock.now_s(), self._host.host_config.virtual_clock
        usual = self._standing().terms.hours
        orders.renew(self.store, usual if hours is None else hours, caller, now_s, is_virtual)
        self._news.look()

    async def answer(self, question: Question, answer: str, caller: Caller) -> Continuation:
        """To the question whether it should be renewed."""
        await self.renew(None, caller)
        self._questions.close(question, "answered", answer, caller.name)
        return Continuation(session_id=question.session_id, watch_id=question.watch_id)

    async def stop(self, reason: str, caller: Caller) -> None:
        orders.stop(self.store, reason, caller, await self._clock.now_s())
        self._news.look()

    async def stop_if_revoked(self) -> None:
        """Like a plan, it runs with the rights of whoever approved it."""
        order = standing_order(self.store)
        token = self._server_log.tokens.get(order.approved_by) if order else None
        if token and token.revoked_at:
            await self.stop(f"the token of {token.name} has been revoked", _SERVER)

    async def add_window(
        self,
        kind: Literal["offer", "refuse"],
        span: tuple[Moment, Moment],
        qubits: Sequence[str] | None,
        reason: str,
        caller: Caller,
    ) -> Window:
        _require_scheduler(caller)
        now_s, real_now, pace = await self._clock.now_s(), now(), self._clock.pace
        start_s, end_s = (
            now_s + ((at - real_now).total_seconds() * pace if isinstance(at, datetime) else at)
            for at in span
        )
        if end_s <= (start_s := max(start_s, now_s)):
            raise BadInputError([Problem("end", "must be after `start`, and still to come")])
        if qubits is not None and not qubits:
            raise BadInputError([Problem("targets", "select no qubit")])
        return orders.add_window(self.store, kind, (start_s, end_s), qubits, reason, caller, now_s)

    def remove_window(self, window_id: str, caller: Caller) -> None:
        _require_scheduler(caller)
        order = self.store.order()
        for each in order.windows if order else ():
            if each.window_id == window_id and each.by != caller.name:
                require_operator(caller, f"withdraw a window of {each.by}")
        orders.remove_window(self.store, window_id)

    async def check(self, specs: Mapping[str, Spec], caller: Caller, keeps: bool) -> CheckReport:
        """What it finds is never kept while a watch runs, which alone writes that."""
        self._checks += 1
        try:
            if not keeps or standing_order(self.store) or self._keeper.turn.locked():
                return await check(self._host, self._clock, specs, caller, keeps=False)
            async with self._keeper.turn:
                return await check(self._host, self._clock, specs, caller)
        finally:
            self._checks -= 1

    def may_play(self) -> bool:
        """Whether it could start a job before a person does anything more."""
        if self._checks or self._keeper.is_measuring:
            return True
        if (order := standing_order(self.store)) is None or self._others.is_chip_paused():
            return False
        chip = self._host.host_config.chip
        if self._right_of_way is None:
            self._right_of_way = RightOfWay(self._host, chip.qubits)
        barred = self._right_of_way.barred()
        return any(qubit in chip.qubits and qubit not in barred for qubit in order.revisions)

    def _standing(self) -> WatchOrder:
        if (order := standing_order(self.store)) is None:
            raise ConflictError("no watch is running on this server")
        return order


def _require_scheduler(caller: Caller) -> None:
    if caller.role not in (Role.OPERATOR, Role.SCHEDULER):
        raise ForbiddenError("only an operator or a scheduler may offer or refuse time")
