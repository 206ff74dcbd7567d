"""A short wait before a batch, for qubits that are still fitting their last round.

Without it, two qubits on a driver that plays one batch at a time would take turns for ever: each
would ask just after the other had started.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qubitune.engine.core.runtime import BackgroundTasks

# A qubit that misses a batch costs a whole one, so the wait may be a good share of one.
_SHARE_OF_A_BATCH = 0.5
_LONGEST_WAIT_S = 2.0


class BatchWindow:
    def __init__(self, background: BackgroundTasks, wake: Callable[[], None]) -> None:
        self._background, self._wake = background, wake
        self._wait_s = _LONGEST_WAIT_S
        self._timer: asyncio.Task[None] | None = None
        self._is_over = False

    def goes_on(self, more_may_come: bool) -> bool:
        """Whether to wait. `wake` is called when the time is up."""
        if more_may_come and not self._is_over:
            self._timer = self._timer or self._background.start(self._run_out())
            return True
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_over = None, False
        return False

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Around the playing of a batch."""
        start_s = time.monotonic()
        yield
        self._wait_s = min(_SHARE_OF_A_BATCH * (time.monotonic() - start_s), _LONGEST_WAIT_S)

    async def _run_out(self) -> None:
        await asyncio.sleep(self._wait_s)
        self._timer, self._is_over = None, True
        self._wake()
