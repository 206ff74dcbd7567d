"""The threads that call a driver. No call keeps the caller, or the process, waiting for ever."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, thread
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

THREAD_NAME = "driver"
AnswerT = TypeVar("AnswerT")
_Calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]


class DriverThreads:
    """They are daemons, and so are the threads that a driver starts from them."""

    def __init__(self, most: int, timeout_s: float) -> None:
        self._most, self._timeout_s = most, timeout_s
        self._calls, self._count = _Calls(), 0
        self._unanswered: set[Future[Any]] = set()
        self.hung = False

    async def call(self, work: Callable[[], AnswerT], seconds: float = 0.0) -> AnswerT:
        """For work that should take `seconds`."""
        future, timeout_s = Future[AnswerT](), seconds + self._timeout_s
        self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        if self._count < min(len(self._unanswered), self._most):
            self._count += 1
            Thread(target=_serve, args=(self._calls,), name=THREAD_NAME, daemon=True).start()
        answer = asyncio.wrap_future(future)
        self._calls.put((work, future))
        await asyncio.wait([answer], timeout=timeout_s)
        if answer.cancel():
            self.hung = True
            _excuse_pools()
            raise TimeoutError(f"it hung, with no answer in {timeout_s:.0f} s")
        return answer.result()

    def replace_if_hung(self) -> None:
        if self.hung:
            self._dismiss()

    def close(self) -> None:
        self._dismiss()
        if self._unanswered:
            _excuse_pools()

    def _dismiss(self) -> None:
        for _ in range(self._count):
            self._calls.put(None)
        self._calls, self._count, self.hung = _Calls(), 0, False


def _excuse_pools() -> None:
    """A call may be stuck in a pool of the driver's own.

    At exit Python joins every pool's threads, even daemons, and has no public way to excuse one.
    """
    joined_at_exit: Any = thread._threads_queues
    for each in [each for each in list(joined_at_exit) if each.daemon]:
        del joined_at_exit[each]


def _serve(calls: _Calls) -> None:
    for work, future in iter(calls.get, None):
        if not future.set_running_or_notify_cancel():
            continue
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # It would stop the event loop that heard of it.
            future.set_exception(RuntimeError(f"it tried to end the process with {error!r}"))
