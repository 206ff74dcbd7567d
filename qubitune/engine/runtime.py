"""Where parts run. The same parts work in one process and on Ray.

A part is a class with `start`, `close` and other async methods. Others reach it through a proxy
that looks like it. Any call may raise `UnavailableError`, and is then safe to repeat.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from operator import attrgetter
from typing import Any, Protocol, TypeVar, cast

from qubitune.model.errors import UnavailableError

PartT = TypeVar("PartT")
AnswerT = TypeVar("AnswerT")
Send = Callable[[str, tuple[Any, ...], dict[str, Any]], Coroutine[Any, Any, Any]]

_RETRY_DELAYS_S = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0)


class Runtime(Protocol):
    cpus: int

    def spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT: ...

    async def stop(self, name: str) -> None: ...


class Housing:
    """Holds one part, and starts it before its first call is served."""

    def __init__(self, kind: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._kind, self._arguments = kind, arguments
        self._starting: asyncio.Task[Any] | None = None

    async def call(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        starting = self._starting = self._starting or asyncio.create_task(self._start())
        part = starting.result() if starting.done() else await asyncio.shield(starting)
        return await attrgetter(method)(part)(*arguments, **named)

    async def close(self) -> None:
        if self._starting and self._starting.done():
            await self._starting.result().close()

    async def _start(self) -> Any:
        try:
            part = self._kind(*self._arguments)
            await part.start()
        except BaseException:
            self._starting = None
            raise
        return part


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
        self._housings: dict[str, Housing] = {}

    def spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT:
        housing = self._housings[name] = Housing(kind, arguments)
        return cast(PartT, Proxy(housing.call))

    async def stop(self, name: str) -> None:
        await self._housings.pop(name).close()


async def patiently(call: Callable[[], Awaitable[AnswerT]]) -> AnswerT:
    """Repeats a call for as long as a part may need to restart."""
    for delay_s in _RETRY_DELAYS_S:
        try:
            return await call()
        except UnavailableError:
            await asyncio.sleep(delay_s)
    return await call()


class Background:
    """Tasks that a part has started, and that end with it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, AnswerT]) -> asyncio.Task[AnswerT]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
