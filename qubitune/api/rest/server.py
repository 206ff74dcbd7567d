"""Running the server: from a chip's setup to a listening socket, and down again."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import uvicorn

from qubitune.api.client.credentials import note_address, operator_secret
from qubitune.api.rest.app import build_app
from qubitune.api.rest.submissions import Submissions
from qubitune.api.setup.chip_setup import ChipSetup
from qubitune.api.setup.watch_setup import recoveries
from qubitune.engine.apply.apply import Applier
from qubitune.engine.service.service import Service
from qubitune.engine.service.webhook import Webhook
from qubitune.model.errors import BadInputError, Problem

_ADDRESS = "127.0.0.1"
_REQUEST_GRACE_S = 3


class Running(NamedTuple):
    url: str
    service: Service


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Left to the command: uvicorn would raise them again before the hardware is idle."""
        yield


@asynccontextmanager
async def serving(
    setup: ChipSetup,
    port: int,
    *,
    secret: str | None = None,
    webhook: str | None = None,
    folder: Path | None = None,
    without_model: bool = False,
    watch_speed: float = 1.0,
    announce: Callable[[str], None] | None = None,
) -> AsyncIterator[Running]:
    """Port 0 takes a free one. Without `secret`, the operator's token is in the state directory."""
    hook, applier = Webhook(webhook) if webhook else None, _applier(setup, folder)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_bound(port))
        url = f"http://{_ADDRESS}:{listener.getsockname()[1]}"
        host = await stack.enter_async_context(setup.hosting(announce))
        if applier:
            applier.look_first()
        directory = setup.storage.directory
        secret = secret or operator_secret(directory)
        service = Service(host, secret, recoveries(host.tasks), hook, applier, watch_speed)
        stack.push_async_callback(service.close)
        service.note_evaluator(setup.evaluator_name, without_model)
        await service.start()
        config = uvicorn.Config(
            build_app(setup, Submissions(service, setup.evaluator_name)),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_REQUEST_GRACE_S,
        )
        server = _Server(config)
        listener.listen(config.backlog)
        answering = asyncio.create_task(server.serve([listener]))
        stack.enter_context(note_address(directory, url))
        try:
            yield Running(url, service)
        finally:
            service.stopping = server.should_exit = True
            await answering


def _applier(setup: ChipSetup, folder: Path | None) -> Applier | None:
    """Without a folder of the operator's, the backend's own if it has one."""
    with suppress(*([] if folder else [BadInputError])):
        return Applier.of(setup.storage, setup.chip, setup.backend, setup.simulated, folder)
    return None


def _bound(port: int) -> socket.socket:
    """First of all, so that a port in use is found before Ray has started."""
    # Asyncio turns Nagle's delay off only for a socket that names its protocol.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((_ADDRESS, port))
    except OSError as error:
        listener.close()
        raise BadInputError([Problem("--port", f"{port}: {error.strerror}")]) from None
    return listener
