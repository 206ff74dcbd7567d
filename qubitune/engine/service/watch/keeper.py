"""Keeps a watcher running for as long as a server's order stands."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from qubitune.engine.core.logs import logger_of
from qubitune.engine.watch.clock import LOOK_EVERY_S, WatchClock
from qubitune.engine.watch.orders import end_if_due
from qubitune.engine.watch.watcher import Watcher
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import QubituneError
from qubitune.model.watch.order import WatchOrder

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0

_log = logger_of(__name__)


def standing_order(store: WatchStore) -> WatchOrder | None:
    order = store.order()
    return order if order and order.on_server and order.status == "running" else None


class Keeper:
    def __init__(
        self,
        store: WatchStore,
        clock: WatchClock,
        build: Callable[[], Watcher],
        tell_trouble: Callable[[str], None],
    ) -> None:
        self._store, self._clock, self._build = store, clock, build
        self._tell_trouble = tell_trouble
        self._watcher: Watcher | None = None
        self._pause_s = _FIRST_PAUSE_S
        self.turn = asyncio.Lock()
        """Held by whoever writes what the watch knows of the targets."""
        self.trouble = ""

    @property
    def is_measuring(self) -> bool:
        return self._watcher is not None and self._watcher.is_measuring

    async def keep(self) -> None:
        while True:
            began_s = time.monotonic()
            try:
                await self._run_if_ordered()
            except Exception as error:
                if time.monotonic() - began_s > _LONGEST_PAUSE_S:
                    self._pause_s = _FIRST_PAUSE_S
                await self._pause_after(error)
            else:
                self._watcher, self.trouble, self._pause_s = None, "", _FIRST_PAUSE_S
                await asyncio.sleep(LOOK_EVERY_S)

    async def _run_if_ordered(self) -> None:
        async with self.turn:
            if (order := standing_order(self._store)) is None:
                return
            try:
                self._watcher, self.trouble = self._build(), ""
            except QubituneError:  # An order that cannot be run lapses all the same.
                if (now_s := await self._clock.now_s()) >= order.end_s:
                    end_if_due(self._store, now_s)
                raise
            await self._watcher.run()

    async def _pause_after(self, error: Exception) -> None:
        self.trouble, is_foreseen = str(error) or repr(error), isinstance(error, QubituneError)
        _log.error(
            "the watch has failed, and starts again in %g s: %s",
            self._pause_s,
            self.trouble,
            exc_info=None if is_foreseen else error,
        )
        if self._pause_s == _FIRST_PAUSE_S:  # Once for a run of failures.
            with suppress(QubituneError):  # The ledger may be what has failed.
                self._tell_trouble(self.trouble)
        await asyncio.sleep(self._pause_s)
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
