"""Announces questions and ended campaigns to the one address that the operator configured."""

import asyncio

import httpx

from qubitune.engine.core.logs import logger_of
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.server_records import LabEvent

_ANNOUNCED = ("question_asked", "campaign_ended")
_PAUSES_S = (0.0, 1.0, 5.0)
_TIMEOUT_S = 5.0
_MAX_WAITING = 10_000

_log = logger_of(__name__)


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise BadInputError([Problem("--webhook", "must be an http:// or https:// address")])
        self._waiting: asyncio.Queue[LabEvent] = asyncio.Queue(_MAX_WAITING)

    def hear(self, event: LabEvent) -> None:
        """Returns at once, whatever the receiver does."""
        if event.kind in _ANNOUNCED:
            try:
                self._waiting.put_nowait(event)
            except asyncio.QueueFull:
                _log.warning("the webhook is too far behind, so %s is dropped", event.kind)

    async def deliver(self) -> None:
        # Neither a proxy setting nor a redirect may send it anywhere else.
        async with httpx.AsyncClient(trust_env=False, follow_redirects=False) as client:
            while True:
                event = await self._waiting.get()
                for pause_s in _PAUSES_S:
                    await asyncio.sleep(pause_s)
                    status = await self._post(client, event)
                    if status and status < 500:
                        break
                if not status or status >= 300:
                    # The address stays out of the log, as it often holds a secret.
                    _log.warning(
                        "the webhook did not take %s: %s", event.kind, status or "no reply"
                    )

    async def _post(self, client: httpx.AsyncClient, event: LabEvent) -> int | None:
        body = event.model_dump(mode="json", exclude_defaults=True)
        try:
            async with (
                asyncio.timeout(_TIMEOUT_S),
                client.stream("POST", self._url, json=body) as r,
            ):
                return r.status_code
        except (httpx.HTTPError, TimeoutError):
            return None
