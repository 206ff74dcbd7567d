"""The sessions under one watch's order. Each ends after a while, so that memory stays flat."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.host import Host
from qubitune.engine.watch.grants import recovery_grant, steps_grant
from qubitune.engine.watch.watch_session import WatchSession, own_readout
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import ConflictError
from qubitune.model.grant import Caller, Grant, Role
from qubitune.model.plan import Plan
from qubitune.model.session.campaign import Assignment, CampaignRequest
from qubitune.model.values.stored import Calibration
from qubitune.model.watch.order import HOUR_S, WatchOrder
from qubitune.watch.steps import COUPLING_STEPS, PROBE, QUBIT_STEPS
from qubitune.watch.waves import Wave

# A session holds all of its actions in memory, and a reader replays them all.
_MOST_ACTIONS = 2000
_USED_FOR_S, _EXPIRES_AFTER_S = 12 * HOUR_S, 24 * HOUR_S


class Sessions:
    def __init__(
        self,
        host: Host,
        store: WatchStore,
        recoveries: Mapping[str, Sequence[Plan]],
        targets: Collection[str],
    ) -> None:
        self._host, self._store, self._recoveries, self._targets = host, store, recoveries, targets
        self._current: WatchSession | None = None
        self._opened_s, self._for_end_s = 0.0, 0.0

    async def cancel_earlier(self, order: WatchOrder) -> None:
        """Only the latest can hold what a crash left unfinished."""
        if session_ids := self._store.session_ids(order.watch_id):
            session = self._host.session(session_ids[-1])
            approver = Caller(name=order.approved_by, role=Role.OPERATOR)
            with suppress(ConflictError):
                await retry_briefly(lambda: session.cancel(approver, "the watch has restarted"))
            await self._host.retire(session_ids[-1])

    async def for_steps(self, order: WatchOrder, now_s: float) -> WatchSession:
        current, is_old = self._current, time.monotonic() - self._opened_s > _USED_FOR_S
        is_outdated = is_old or order.end_s != self._for_end_s
        if current and not (
            current.is_cancelled or is_outdated or current.actions >= _MOST_ACTIONS
        ):
            return current
        await self.close()
        tasks, lasts_s = self._host.tasks, self._lasts_s(order, now_s)
        has_flux = any(map(self._host.host_config.chip.is_tunable, self._targets))
        steps = (PROBE, *QUBIT_STEPS, *COUPLING_STEPS)
        usable = (step for step in steps if has_flux or not tasks[step.task].spec.moves_flux)
        grant = steps_grant(usable, self._targets, tasks, order.terms, lasts_s)
        self._current = self._open(order, grant)
        self._opened_s, self._for_end_s = time.monotonic(), order.end_s
        return self._current

    def for_recovery(
        self, order: WatchOrder, wave: Wave, stored: Mapping[str, Calibration], now_s: float
    ) -> tuple[WatchSession, CampaignRequest]:
        """A campaign like any other, in a session whose budget is what the watch can spare."""
        name = wave.needs[0].key
        assignments = tuple(
            Assignment(
                targets=(target,),
                plans=tuple(
                    plan.model_copy(
                        update={"run_parameters": {**plan.run_parameters, **own_readout(own)}}
                    )
                    for plan in self._recoveries[name]
                    if plan.suits(self._host.host_config.chip.is_tunable(target))
                ),
            )
            for target, own in stored.items()
        )
        request = CampaignRequest(
            name=f"watch: {name}", assignments=assignments, pause_when_failing=None
        )
        chip_s, lasts_s = wave.allowed_s * len(stored), self._lasts_s(order, now_s)
        grant = recovery_grant(request, self._host.tasks, order.terms, chip_s, lasts_s)
        return self._open(order, grant), request

    async def close(self) -> None:
        if current := self._current:
            self._current = None
            await current.close()

    def _open(self, order: WatchOrder, grant: Grant) -> WatchSession:
        session = WatchSession(self._host, grant, order.approved_by)
        self._store.note_session(order.watch_id, session.session_id)
        return session

    def _lasts_s(self, order: WatchOrder, now_s: float) -> float:
        """In real time, which a simulator's clock does not follow."""
        config = self._host.host_config
        if config.virtual_clock or config.time_scale:
            return _EXPIRES_AFTER_S
        return min(order.end_s - now_s, _EXPIRES_AFTER_S)
