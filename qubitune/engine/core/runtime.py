"""Where parts run. The same parts work in one process and on Ray.

A part is a class with `start`, `close` and other async methods. Others reach it through a proxy
that looks like it. Parts are crash-only: one that dies, or cannot tell whether a write landed, is
thrown away and rebuilt from the ledger. Its callers get `PartLostError`, and call again.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from qubitune.engine.core.logs import logger_of
from qubitune.model.errors import ConflictError, UnavailableError

PartT = TypeVar("PartT")
AnswerT = TypeVar("AnswerT")
Send = Callable[[str, tuple[Any, ...], dict[str, Any]], Coroutine[Any, Any, Any]]

_RETRY_DELAYS_S = (0.05, 0.1, 0.2, 0.5, *[1.0] * 29)
_PERSISTENT_DELAY_S = 2.0
# Ray may take a minute to give a node up, and only then starts its parts elsewhere.
_LONGEST_RESTART_S = 270.0

_log = logger_of(__name__)


class PartLostError(UnavailableError):
    """The part went away during the call, or is not back yet."""


class PartRestartingError(PartLostError):
    """The part's process is gone, and another has been promised."""


class SupersededError(ConflictError):
    """A later epoch of the part has started, so this one must never act again."""


class Runtime(Protocol):
    cpus: int

    def spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT: ...

    async def stop(self, name: str) -> None: ...


class InnerPart(NamedTuple):
    """As a part's argument, a proxy of another part in the same process, which saves a hop.

    Either is rebuilt without the other, unless the process dies.
    """

    kind: Callable[..., Any]
    arguments: tuple[Any, ...]


class Incarnation:
    """One incarnation of a part."""

    def __init__(self) -> None:
        self.ended_by: Exception | None = None
        self.on_end: Callable[[], None] = lambda: None
        self.unwritten: Callable[[], None] | None = None
        """Writes the records that the part has staged, if it has any."""

    def check(self) -> None:
        if self.ended_by:
            raise PartLostError(str(self.ended_by))

    async def settle(self) -> None:
        """Returns once everything staged is durable. Calls that end together share the write."""
        if self.unwritten:
            await asyncio.sleep(0)
        if self.unwritten:
            self.unwritten()
        self.check()

    def end(self, cause: Exception) -> None:
        if self.ended_by is None:
            _log.warning("giving up: %s", cause)
            self.ended_by = cause
            self.on_end()

    @contextmanager
    def fatal_if_unsure(self) -> Iterator[None]:
        """Around a write: if its fate is unknown, the part's memory can no longer be trusted."""
        self.check()
        try:
            yield
        except (UnavailableError, SupersededError) as error:
            self.end(error)
            raise PartLostError(str(error)) from error


_incarnation: ContextVar[Incarnation] = ContextVar("life")


def own_incarnation() -> Incarnation:
    """For a part to keep, while it is being built."""
    return _incarnation.get(None) or Incarnation()


class PartSupervisor:
    """Holds one part: builds it for its first call, and again after it has given up."""

    def __init__(self, kind: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._kind, self._arguments = kind, list(arguments)
        self.inner: list[PartSupervisor] = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, InnerPart):
                self.inner.append(PartSupervisor(*argument))
                self._arguments[place] = Proxy(self.inner[-1].call)
        self._incarnation = Incarnation()
        self._starting: asyncio.Task[Any] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._calls: set[asyncio.Task[Any]] = set()

    async def call(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if isinstance(self._incarnation.ended_by, SupersededError):
            raise self._incarnation.ended_by
        if self._starting is None:
            self._incarnation = Incarnation()
            self._starting = asyncio.create_task(self._start(self._incarnation))
        starting, incarnation = self._starting, self._incarnation
        part = starting.result() if starting.done() else await asyncio.shield(starting)
        incarnation.check()
        call = asyncio.create_task(attrgetter(method)(part)(*arguments, **named))
        self._calls.add(call)
        caller_gave_up = False
        try:
            return await call
        except asyncio.CancelledError:
            caller_gave_up = bool((caller := asyncio.current_task()) and caller.cancelling())
            raise
        finally:
            self._calls.discard(call)
            if not caller_gave_up:
                await incarnation.settle()  # Also tells the caller if the call ended with the part.

    async def close(self) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        with suppress(PartLostError):
            await self._incarnation.settle()
        self._incarnation.ended_by = SupersededError("it has been stopped")
        self._discard()
        if self._closing:
            await self._closing
        for supervisor in self.inner:
            await supervisor.close()

    async def _start(self, incarnation: Incarnation) -> Any:
        if self._closing:
            await self._closing
        _incarnation.set(incarnation)
        part = None
        try:
            part = self._kind(*self._arguments)
            await part.start()
            await incarnation.settle()
        except BaseException as error:
            # A last write of the lost incarnation may have beaten this one's first. That must
            # not count as a takeover, so the next call starts afresh.
            self._starting, self._incarnation = None, Incarnation()
            await _close(part)
            if isinstance(error, UnavailableError) and not isinstance(error, PartLostError):
                raise PartLostError(str(error)) from error
            raise
        incarnation.on_end = self._discard
        return part

    def _discard(self) -> None:
        starting, self._starting = self._starting, None
        for call in self._calls:
            call.cancel()
        if starting:
            self._closing = asyncio.create_task(_close(starting.result()))


async def _close(part: Any) -> None:
    # A part that is half built or has given up may fail to close; it is thrown away either way.
    with suppress(Exception):
        await part.close()


class Proxy:
    def __init__(self, send: Send, method: str = "") -> None:
        self._send, self._method = send, method

    def __getattr__(self, name: str) -> "Proxy":
        if name.startswith("_"):
            raise AttributeError(name)
        return Proxy(self._send, f"{self._method}.{name}".lstrip("."))

    def __call__(self, *arguments: Any, **named: Any) -> Coroutine[Any, Any, Any]:
        return self._send(self._method, arguments, named)


class LocalRuntime:
    """Every part on the caller's event loop."""

    cpus = 1

    def __init__(self) -> None:
        self._supervisors: dict[str, PartSupervisor] = {}

    def spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT:
        supervisor = self._supervisors[name] = PartSupervisor(kind, arguments)
        return cast(PartT, Proxy(supervisor.call))

    async def stop(self, name: str) -> None:
        await self._supervisors.pop(name).close()


async def retry_briefly(call: Callable[[], Awaitable[AnswerT]]) -> AnswerT:
    """Repeats a call for about half a minute, or for as long as a part may need to restart."""
    delays_s = itertools.chain(_RETRY_DELAYS_S, itertools.repeat(_RETRY_DELAYS_S[-1]))
    deadline_s = restart_deadline_s = None
    while True:
        try:
            return await call()
        except UnavailableError as error:
            clock_s = asyncio.get_running_loop().time()
            restart_deadline_s = restart_deadline_s or clock_s + _LONGEST_RESTART_S
            is_due = isinstance(error, PartRestartingError) and clock_s < restart_deadline_s
            if deadline_s is None or is_due:
                deadline_s = clock_s + sum(_RETRY_DELAYS_S)
            if clock_s > deadline_s:
                raise
            await asyncio.sleep(next(delays_s))


async def retry_forever(call: Callable[[], Awaitable[AnswerT]]) -> AnswerT:
    """Repeats a call until it is answered: for work that must go on once an outage ends."""
    delays_s = itertools.chain(_RETRY_DELAYS_S, itertools.repeat(_PERSISTENT_DELAY_S))
    while True:
        try:
            return await call()
        except UnavailableError:
            await asyncio.sleep(next(delays_s))


class BackgroundTasks:
    """Tasks that a part has started, and that end with it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, AnswerT]) -> asyncio.Task[AnswerT]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def cancel(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, PartLostError):
            _log.error("background work failed", exc_info=error)
