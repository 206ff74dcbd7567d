"""Carrying method calls between actors.

A Ray call costs far more than the work behind most of ours, so calls that are made at the same
moment travel together. A call made alone keeps its own name on the dashboard. They go as bytes,
because plain pickle is faster than Ray's own packing of many small records.
"""

import asyncio
import pickle
import uuid
from functools import partial
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorUnavailableError, RayError, RayTaskError

from qubitune.engine.core.logs import logger_of
from qubitune.engine.core.runtime import (
    BackgroundTasks,
    PartLostError,
    PartRestartingError,
    PartSupervisor,
)
from qubitune.model.errors import QubituneError

# Small enough that the first answers of a batch keep the next actor busy meanwhile.
_LARGEST_BATCH = 64
# Ray keeps metrics for every name that it has seen, which take about 40 kB in all its processes.
_MOST_NAMES = 1000
_names: set[str] = set()

_log = logger_of(__name__)
# Unlike the default, this protocol copies an array's numbers only once.
_packed = partial(pickle.dumps, protocol=5)


class Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...]
    named: dict[str, Any]


class Receiver:
    """The actor's end. An error crosses as a value, so that it arrives as it was raised."""

    def __init__(self, supervisor: PartSupervisor) -> None:
        self._supervisor = supervisor
        self._batches: dict[str, dict[asyncio.Task[Any], int]] = {}

    async def call(self, packed: bytes) -> bytes:
        return _packed(await self._answer(pickle.loads(packed)))

    async def batch(self, batch_id: str, packed: bytes) -> bytes:
        """Starts the calls, and returns the batch's next answers, by position, once it has any."""
        if calls := pickle.loads(packed):
            self._batches[batch_id] = {
                asyncio.create_task(self._answer(call)): index for index, call in enumerate(calls)
            }
        if (running := self._batches.get(batch_id)) is None:
            return _packed(None)
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        answers = {running.pop(task): task.result() for task in done}
        if not running:
            del self._batches[batch_id]
        return _packed(answers)

    async def _answer(self, call: Call) -> Any:
        try:
            return await self._supervisor.call(*call)
        except QubituneError as refusal:
            return refusal
        except Exception as error:
            _log.exception("%s failed", call.method)
            return RuntimeError(f"{call.method} failed: {error!r}")


class Sender:
    """The caller's end."""

    def __init__(self, name: str, handle: Any = None) -> None:
        self._name, self._handle = name, handle
        self._outbox: list[tuple[Call, asyncio.Future[Any]]] = []
        self._background = BackgroundTasks()

    def __reduce__(self) -> tuple[type["Sender"], tuple[str]]:
        """Travels by name, which outlives any one process's handle."""
        return Sender, (self._name,)

    async def __call__(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()
        if not self._outbox:
            loop.call_soon(self._post)
        reply = loop.create_future()
        self._outbox.append((Call(method, arguments, named), reply))
        if isinstance(answer := await reply, Exception):
            raise answer
        return answer

    def _post(self) -> None:
        outbox, self._outbox = self._outbox, []
        for start in range(0, len(outbox), _LARGEST_BATCH):
            self._background.start(self._deliver(outbox[start : start + _LARGEST_BATCH]))

    async def _deliver(self, letters: list[tuple[Call, asyncio.Future[Any]]]) -> None:
        calls = [call for call, _ in letters]
        replies = {index: reply for index, (_, reply) in enumerate(letters)}
        letters.clear()  # Or every call and answer would be kept until the last has come.
        shown, batch_id = _on_dashboard(calls), uuid.uuid4().hex
        while replies:
            try:
                answers = await self._ask(shown, batch_id, calls)
            except Exception as error:
                answers = dict.fromkeys(replies, error)
            calls = []
            _hand_out(answers, replies)

    async def _ask(self, shown: dict[str, Any], batch_id: str, calls: list[Call]) -> dict[int, Any]:
        try:
            self._handle = self._handle or ray.get_actor(self._name)
        except (ValueError, RayError):
            raise PartLostError(f"{self._name} is not running") from None
        try:
            if len(calls) == 1:
                reply = self._handle.call.options(**shown).remote(_packed(calls[0]))
                return {0: pickle.loads(await reply)}
            reply = self._handle.batch.options(**shown).remote(batch_id, _packed(calls))
            answers: dict[int, Any] | None = pickle.loads(await reply)
        except RayTaskError:
            raise  # Our own code has raised it, and would again.
        except RayError as error:
            cause = str(error).strip().splitlines()[-1]
            kind = (
                PartRestartingError if isinstance(error, ActorUnavailableError) else PartLostError
            )
            raise kind(f"{self._name} is not running: {cause}") from None
        if answers is None:
            raise PartLostError(f"{self._name} has restarted")
        return answers


def _hand_out(answers: dict[int, Any], replies: dict[int, asyncio.Future[Any]]) -> None:
    for index in list(answers):
        answer = answers.pop(index)
        if not (reply := replies.pop(index)).cancelled():
            reply.set_result(answer)


def _on_dashboard(calls: list[Call]) -> dict[str, Any]:
    """Each measurement is listed by name. The other calls would only bury them."""
    method, arguments, _ = calls[0]
    if not (label := getattr(arguments[0], "label", "") if arguments else ""):
        return {"enable_task_events": False}
    name = f"{label} {method}" + " and more" * (len(calls) > 1)
    if len(_names) < _MOST_NAMES:
        _names.add(name)
    # A label starts with its target.
    return {"name": name if name in _names else name.partition(" ")[2]}
