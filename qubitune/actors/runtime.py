"""Runs each part of the engine in a Ray actor of its own.

An actor that dies is restarted, and its part rebuilds itself from the ledger. Until then, calls
to it raise `PartLostError`.
"""

import asyncio
import gc
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError

from qubitune.actors.calls import Receiver, Sender
from qubitune.actors.local_ray import USER_HOME_VARIABLE
from qubitune.actors.metrics import publish
from qubitune.engine.core import meters
from qubitune.engine.core.logs import PrintableRecord
from qubitune.engine.core.runtime import PartSupervisor, PartT, Proxy

FRIDGE_RESOURCE = "fridge"
# Every qubit of the largest chip can have calls waiting at one actor.
_MAX_CONCURRENT_CALLS = 100_000
_CLOSE_TIMEOUT_S = 10.0
# Records hold no cycles, and a session keeps millions. A task's few cycles may hold large arrays.
_RARE_SEARCHES, _FREQUENT_SEARCHES = (50_000, 20, 100), (5_000, 2, 2)


class _Actor(Receiver):
    def __init__(self, name: str, recipe: bytes) -> None:
        # Only Ray's own processes get the private HOME; drivers and Git need the user's.
        if home := os.environ.get(USER_HOME_VARIABLE):
            os.environ["HOME"] = home
        logging.setLogRecordFactory(PrintableRecord)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("qubitune").setLevel(logging.INFO)
        meters.sinks.append(publish)
        kind, arguments = cloudpickle.loads(zlib.decompress(recipe))
        gc.freeze()  # What has been imported stays, and need not be searched for cycles.
        gc.set_threshold(*(_RARE_SEARCHES if kind.__name__ == "Session" else _FREQUENT_SEARCHES))
        super().__init__(PartSupervisor(kind, arguments))
        self._name = name

    def __repr__(self) -> str:
        return self._name

    async def close(self) -> None:
        await self._supervisor.close()


@cache
def _actor_class(part_name: str) -> Any:
    """The dashboard groups actors by class, so each kind of part gets one."""
    return ray.remote(type(part_name, (_Actor,), {}))


class RayRuntime:
    def __init__(self) -> None:
        resources = ray.cluster_resources()
        self.cpus = max(int(resources.get("CPU", 1)), 1)
        self._has_fridge = FRIDGE_RESOURCE in resources
        self._handles: dict[str, Any] = {}

    def spawn(self, kind: Callable[..., PartT], name: str, *arguments: Any) -> PartT:
        # The device lives in the lock's process.
        at_fridge = self._has_fridge and kind.__name__ == "HardwareLock"
        actor = _actor_class(kind.__name__).options(
            name=name,
            num_cpus=0,
            resources={FRIDGE_RESOURCE: 0.01} if at_fridge else {},
            scheduling_strategy="SPREAD",
            max_restarts=-1,
            max_concurrency=_MAX_CONCURRENT_CALLS,
        )
        # Small arguments are kept with the actor. Large ones go to the object store, where
        # they can be lost before a restart needs them.
        recipe = zlib.compress(cloudpickle.dumps((kind, arguments)))  # type: ignore[no-untyped-call]
        handle = self._handles[name] = actor.remote(name, recipe)
        return cast(PartT, Proxy(Sender(name, handle)))

    async def stop(self, name: str) -> None:
        handle = self._handles.pop(name)
        try:
            with suppress(RayActorError, TimeoutError):
                await asyncio.wait_for(handle.close.remote(), _CLOSE_TIMEOUT_S)
        finally:
            ray.kill(handle)
