"""The watch's loop: asks the policy for a wave, has it measured, and takes in what came of it.

It keeps nothing that the ledger lacks, so a new one goes on with the same order.
"""

import asyncio
import math
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from qubitune.engine.apply.apply import Applier
from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host
from qubitune.engine.watch import outcomes
from qubitune.engine.watch.applying import Applying
from qubitune.engine.watch.clock import LOOK_EVERY_S, WatchClock
from qubitune.engine.watch.orders import end_if_due
from qubitune.engine.watch.right_of_way import BusyTargets, RightOfWay
from qubitune.engine.watch.sessions import Sessions
from qubitune.engine.watch.tracker import Tracker
from qubitune.engine.watch.watch_session import WatchSession, played_seconds
from qubitune.gates.grants.admission import straight_seconds
from qubitune.graph.scheduling.topology import heaviest_clique_seconds, tolerated_mates
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import is_coupling, qubits_of
from qubitune.model.crosstalk import PROBE_SENSITIVITY
from qubitune.model.errors import BadInputError, ConflictError
from qubitune.model.plan import Plan
from qubitune.model.watch.order import HOUR_S, WatchOrder, WatchProgress
from qubitune.watch import allowance, learning
from qubitune.watch.needs import Need, Policy, needs_of
from qubitune.watch.waves import Wave, Wiring, next_wave

AnswerT = TypeVar("AnswerT")
Recoveries = Mapping[str, Sequence[Plan]]
"""The plans of each step's `recovery`."""

# Real time between two looks for what others have stored. A wave's own targets are always read.
_REFRESH_S = 2.0
# Age alone can put a target out of spec, so all are judged this often.
_JUDGE_ALL_S = 900.0
# A person is asked when this part of the grant is left, or half a day of a long one.
_ASK_PART, _ASK_AHEAD_S = 0.25, 12 * HOUR_S


def _probed_together(host: Host, targets: Collection[str]) -> dict[str, set[str]]:
    """By the surveys as they stand. If one lapses later, those probes take turns in their wave."""
    config, tolerated = host.host_config, dict[str, frozenset[str]]()
    qubits = [target for target in targets if config.joins and not is_coupling(target)]
    for qubit, stored in host.values.of(qubits).items():
        by_kind = tolerated_mates(config.chip, qubit, stored, stored.numbers, now())
        tolerated[qubit] = by_kind.get(PROBE_SENSITIVITY, frozenset())
    return {
        q: {mate for mate in own if q in tolerated.get(mate, ())} for q, own in tolerated.items()
    }


class Watcher:
    def __init__(
        self,
        host: Host,
        clock: WatchClock,
        recoveries: Recoveries,
        applier: Applier | None = None,
        busy: BusyTargets = tuple,
    ) -> None:
        config = host.host_config
        order = WatchStore(host.ledger, config.hardware_id).order()
        if order is None or order.status != "running":
            raise ConflictError("no watch is running on this chip")
        if order.terms.apply and applier is None:
            raise BadInputError("this watch applies its commits, so it needs the parameter folder")
        specs = {t: order.spec_of(t) for t in order.revisions if config.chip.has(t)}
        self._host, self._clock, self._order = host, clock, order
        self._tracker = Tracker(
            host.ledger, config.hardware_id, specs, order.watch_id, order.simulated
        )
        self._targets, self._store = list(specs), self._tracker.store
        self._right_of_way = RightOfWay(host, specs, busy)
        together = _probed_together(host, specs)
        self._wiring = Wiring(
            self._right_of_way.rivals, config.capabilities.overlapping_jobs, together
        )
        self._sessions = Sessions(host, self._store, recoveries, self._targets)
        self._applying = (
            Applying(applier, host.values, self._tracker) if applier and order.terms.apply else None
        )
        qubits = {target: 1.0 for target in specs if not is_coupling(target)}
        usual_s = {name: task.spec.typical_chip_seconds for name, task in host.tasks.items()}
        is_tunable = any(map(config.chip.is_tunable, qubits))
        for name, plans in recoveries.items():
            own = [plan for plan in plans if plan.suits(is_tunable)] or plans
            usual_s[name] = sum(straight_seconds(plan, host.tasks) for plan in own)
        apart = self._right_of_way.graph.copy()
        apart.remove_edges_from((qubit, mate) for qubit in together for mate in together[qubit])
        turns = heaviest_clique_seconds(apart, qubits)
        self._policy = Policy(order.terms.share, turns, usual_s, order.start_s)
        self.is_measuring = False
        """A wave is under way, so a job may start at any moment."""
        self._needs: dict[str, list[Need]] = {}
        self._refreshed_s = self._judged_s = -math.inf
        progress, start_s = self._store.progress(), order.start_s
        fresh = WatchProgress(watch_id=order.watch_id, at_s=start_s, earned_to_s=start_s)
        self._progress = progress if progress.watch_id == order.watch_id else fresh

    async def run(self) -> None:
        """Until its order ends or is stopped."""
        lock = self._host.lock
        await self._sessions.cancel_earlier(self._order)
        await retry_briefly(lambda: lock.set_drift(self._order.terms.drift))
        if self._store.progress().watch_id != self._order.watch_id:
            self._end_pauses(await self._clock.now_s())
        try:
            while self._goes_on(now_s := await self._clock.now_s()):
                await self._turn(now_s)
            if self._applying:
                await self._applying.catch_up(self._order, now_s)
        finally:
            self._tracker.save_whole(self._progress.at_s, self._progress)
        await self._clock.catch_up()
        await retry_briefly(lambda: lock.set_drift(False))
        await self._sessions.close()

    def _end_pauses(self, now_s: float) -> None:
        """What failed under an earlier order may work under these terms, or have been put right."""
        tracker = self._tracker
        tracker.judge(tracker.refresh(self._targets, now_s), now_s)
        for target, facts in tracker.facts.items():
            tracker.remember(target, learning.without_pauses(facts.memory, now_s))

    def _goes_on(self, now_s: float) -> bool:
        order = self._store.order()
        if order and order.watch_id == self._order.watch_id:
            is_due = order.status == "running" and now_s >= order.end_s
            self._order = end_if_due(self._store, now_s) if is_due else order
            self._progress = allowance.earned(self._order, self._progress, now_s)
            return self._order.status == "running"
        return False

    async def _turn(self, now_s: float) -> None:
        tracker, order = self._tracker, self._order
        if time.monotonic() - self._refreshed_s > _REFRESH_S:
            self._refreshed_s = time.monotonic()
            tracker.judge(tracker.refresh(self._targets, now_s), now_s)
        if now_s >= self._judged_s + _JUDGE_ALL_S:
            self._judged_s = now_s
            tracker.judge(self._targets, now_s)
            tracker.save(now_s, self._progress)
        ask_s = self._ask_if_due(now_s)
        while tracker.changed:
            target = tracker.changed.pop()
            self._needs[target] = needs_of(tracker.facts[target], self._policy)
        needs = [need for own in self._needs.values() for need in own]
        wave = next_wave(needs, self._wiring, order, self._progress, self._right_of_way.barred())
        if wave.needs:
            if news := tracker.refresh([need.target for need in wave.needs], now_s):
                return tracker.judge(news, now_s)
            self.is_measuring = True
            await self._play(wave, now_s)
            self.is_measuring = False
            return None
        next_s = min(wave.next_s, ask_s, self._judged_s + _JUDGE_ALL_S)
        if self._applying:
            await self._applying.catch_up(order, now_s)
            next_s = min(next_s, self._applying.due_s)
        has_news = wave.waits_for != self._progress.waits_for
        self._progress = self._progress.model_copy(update={"waits_for": wave.waits_for})
        tracker.save(now_s, self._progress if has_news else None)
        return await self._clock.idle(now_s, next_s)

    def _ask_if_due(self, now_s: float) -> float:
        """Returns when it next must."""
        order = self._order
        ask_s = order.end_s - min(_ASK_PART * order.terms.hours * HOUR_S, _ASK_AHEAD_S)
        if self._progress.asked_about_s == order.end_s:
            return math.inf
        if now_s < ask_s:
            return ask_s
        reason = f"the watch's grant lapses in {(order.end_s - now_s) / HOUR_S:.2g} h; renew it?"
        self._tracker.note("lapsing", now_s, reason=reason)
        self._progress = self._progress.model_copy(update={"asked_about_s": order.end_s})
        self._tracker.save(now_s, self._progress)
        return math.inf

    async def _play(self, wave: Wave, now_s: float) -> None:
        tracker, targets = self._tracker, [need.target for need in wave.needs]
        # Charged ahead, so that a watch that keeps crashing stays within its share too.
        expected_s = max(need.seconds for need in wave.needs)
        tracker.save(now_s, allowance.charged(self._progress, expected_s))
        await self._clock.catch_up()
        before = self._progress.commits
        await (self._recover(wave, now_s) if wave.needs[0].recovers else self._measure(wave, now_s))
        now_s = await self._clock.now_s()
        if self._progress.commits > before or wave.needs[0].recovers:
            tracker.refresh(targets := tracker.with_dependants(targets), now_s)
            if self._applying:
                self._applying.due_s = now_s
        tracker.judge(targets, now_s)
        self._progress = self._progress.model_copy(update={"at_s": now_s, "waits_for": ""})
        tracker.save(now_s, self._progress)

    async def _measure(self, wave: Wave, now_s: float) -> None:
        tracker, session = self._tracker, await self._sessions.for_steps(self._order, now_s)
        proposals = [
            session.proposal(
                need.target,
                tracker.facts[need.target].stored,
                need.step,
                need.reason,
                wave.allowed_s,
            )
            for need in wave.needs
        ]
        try:
            actions = await self._while_it_may(session.measure(proposals), session, wave)
        except ConflictError:  # It has expired, or an operator has ended it.
            return await session.cancel("it can no longer be used")
        self._count(played_seconds(actions))
        now_s = await self._clock.now_s()
        for need, action in zip(wave.needs, actions, strict=True):
            if session.is_cancelled and action.execution is None:
                continue
            if not need.step.parameters:
                outcomes.take_probe(tracker, need.step, action, now_s)
                self._count(probes=1)
            elif not session.is_cancelled and self._may_commit(need.target):
                has_committed = await outcomes.take_measurement(
                    tracker, session, need, action, now_s
                )
                self._count(measurements=1, commits=has_committed)
        return None

    def _may_commit(self, target: str) -> bool:
        """Since the last look it may have been stopped, or work may have begun that this undoes."""
        return self._present_order() is not None and target not in self._right_of_way.barred()

    async def _recover(self, wave: Wave, now_s: float) -> None:
        tracker = self._tracker
        stored = {need.target: tracker.facts[need.target].stored for need in wave.needs}
        session, request = self._sessions.for_recovery(self._order, wave, stored, now_s)
        try:
            report = await self._while_it_may(session.run(request), session, wave)
        except (BadInputError, ConflictError) as refusal:
            for need in wave.needs:
                memory = tracker.facts[need.target].memory
                failed = learning.after_recovery(memory, need.key, str(refusal), now_s)
                tracker.remember(need.target, failed)
        else:
            commits = sum(len(each.commit_ids) for each in report.targets.values())
            self._count(report.played_seconds, measurements=report.actions_used, commits=commits)
            now_s = await self._clock.now_s()
            for need in () if session.is_cancelled else wave.needs:
                outcomes.take_recovery(tracker, need, report.targets[need.target], now_s)
        await session.close()

    async def _while_it_may(
        self, work: Coroutine[Any, Any, AnswerT], session: WatchSession, wave: Wave
    ) -> AnswerT:
        """Cancels what has not played yet as soon as someone else wants the hardware."""
        task = asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=LOOK_EVERY_S))[0]:
                await self._host.ready()  # Raises if the driver is gone for good.
                if not session.is_cancelled and (reason := await self._reason_to_yield(wave)):
                    await session.cancel(f"the watch yields to {reason}")
            return task.result()
        finally:
            task.cancel()
            with suppress(BaseException):
                await task

    async def _reason_to_yield(self, wave: Wave) -> str | None:
        if (order := self._present_order()) is None:
            return "the end of its order"
        barred, now_s = self._right_of_way.barred(), await self._clock.now_s()
        for need in wave.needs:
            if need.target in barred:
                return barred[need.target]
            if not allowance.room_s(order, [need.target, *self._wiring.rivals[need.target]], now_s):
                return "a refused window"
            qubits = qubits_of(need.target)
            if order.terms.only_when_offered and not allowance.offered_s(order, qubits, now_s):
                return "the end of an offered window"
        return None

    def _present_order(self) -> WatchOrder | None:
        """None once it has been stopped or replaced."""
        order = self._store.order()
        stands = order and (order.watch_id, order.status) == (self._order.watch_id, "running")
        return order if stands else None

    def _count(self, seconds: float = 0.0, **counts: int) -> None:
        progress = allowance.charged(self._progress, seconds)
        totals = {name: getattr(progress, name) + count for name, count in counts.items()}
        self._progress = progress.model_copy(update=totals)
