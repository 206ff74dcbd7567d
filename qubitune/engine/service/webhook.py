"""Announces questions, ended campaigns and a watch's news to the operator's one address.

What is owed and what was sent are both in the ledger, so a restart goes on where a server stopped.
"""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import chain, repeat

import httpx

from qubitune.engine.core.logs import logger_of
from qubitune.engine.service.server_log import ServerLog
from qubitune.model.errors import BadInputError, Problem, QubituneError
from qubitune.model.server_records import LabEvent, LabEventKind

_ANNOUNCED: tuple[LabEventKind, ...] = (
    *("question_asked", "campaign_ended"),
    *("left_spec", "regained_spec", "defect", "apply_failed"),
    *("watch_lapsing", "watch_ended", "watch_stopped", "watch_failing"),
)
_PAUSES_S = (0.0, 1.0, 5.0, 15.0, 60.0)
_TIMEOUT_S = 5.0
_MAX_FAILURES = 10  # Else one that the receiver always fails on would hold up the rest.
_TRY_LATER = (408, 429)

_log = logger_of(__name__)


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise BadInputError([Problem("--webhook", "must be an http:// or https:// address")])

    def attach(self, server_log: ServerLog) -> Coroutine[None, None, None]:
        """From now on its events are owed. Returns the work of delivering them."""
        server_log.webhook_kinds = _ANNOUNCED
        return self._deliver(server_log)

    async def _deliver(self, server_log: ServerLog) -> None:
        # Neither a proxy setting nor a redirect may send it anywhere else.
        async with httpx.AsyncClient(
            trust_env=False, follow_redirects=False, timeout=_TIMEOUT_S
        ) as client:
            while True:
                position, event = await server_log.unsent.get()
                message = _Message(
                    client, self._url, event, partial(server_log.note_sent, position)
                )
                for pause_s in chain(_PAUSES_S, repeat(_PAUSES_S[-1])):
                    await asyncio.sleep(pause_s)
                    attempt = asyncio.create_task(message.attempt())
                    try:
                        if await asyncio.shield(attempt):
                            break
                    finally:
                        await attempt  # A stop waits for the reply, or it would be sent again.


class _Message:
    def __init__(
        self, client: httpx.AsyncClient, url: httpx.URL, event: LabEvent, done: Callable[[], None]
    ) -> None:
        self._client, self._event, self._done, self._failures = client, event, done, 0
        self._last_warning = ""
        body = event.model_dump_json(exclude_defaults=True)
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": hashlib.sha256(body.encode()).hexdigest()[:32],
        }
        self._request = client.build_request("POST", url, content=body, headers=headers)

    async def attempt(self) -> bool:
        """Whether it is settled: taken, refused or given up."""
        status = None
        try:
            async with asyncio.timeout(2 * _TIMEOUT_S):
                await (reply := await self._client.send(self._request, stream=True)).aclose()
            status = reply.status_code
        except (httpx.ConnectError, httpx.ConnectTimeout):
            self._warn("it cannot be reached")
            return False
        except (httpx.HTTPError, TimeoutError):
            pass
        if status is None or status >= 300:
            self._warn(str(status or "no reply"))
        if status is None or status >= 500 or status in _TRY_LATER:
            self._failures += 1
            if self._failures < _MAX_FAILURES:
                return False
        with suppress(QubituneError):  # The next one's note covers this one too.
            self._done()
        return True

    def _warn(self, why: str) -> None:
        # The address stays out of the log, as it often holds a secret.
        if why != self._last_warning:
            _log.warning("the webhook did not take %s: %s", self._event.kind, why)
        self._last_warning = why
