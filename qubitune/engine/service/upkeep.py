"""What a server does unasked: taking work up again, watching it, and stopping idle actors."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from qubitune.engine.core.logs import logger_of
from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.host import Host
from qubitune.engine.service.question_feed import QuestionFeed
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.service.sessions import Sessions, is_working
from qubitune.gates.state.campaign import PLATFORM
from qubitune.model.errors import QubituneError, UnavailableError
from qubitune.model.grant import Caller, Role

_LOOK_EVERY_S = 0.25
_CHECK_RUNNERS_EVERY_S = 10.0
_SERVER = Caller(name=PLATFORM, role=Role.OPERATOR)

_log = logger_of(__name__)


class Upkeep:
    def __init__(
        self, host: Host, server_log: ServerLog, sessions: Sessions, question_feed: QuestionFeed
    ) -> None:
        self._host, self._server_log, self._sessions, self._question_feed = (
            host,
            server_log,
            sessions,
            question_feed,
        )

    async def take_up(self) -> None:
        for session_id in list(self._server_log.watched):
            if is_working(self._sessions.state(session_id)):
                async with self._sessions.acting(session_id, None) as session:
                    await retry_briefly(session.view)  # It goes on with what it had dispatched.
        await self._for_each_running_campaign(self._host.run_plans)

    async def keep_watch(self) -> None:
        while True:
            try:
                self._question_feed.look()
                await self._sessions.stop_idle_actors()
            except QubituneError as error:
                _log.warning("sessions cannot be watched just now: %s", error)
            await asyncio.sleep(_LOOK_EVERY_S)

    async def keep_runners(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_RUNNERS_EVERY_S)
            with suppress(UnavailableError):
                await self._for_each_running_campaign(self._host.progress)

    async def _for_each_running_campaign(
        self, work: Callable[[str, str], Awaitable[object]]
    ) -> None:
        """A campaign that cannot go on is paused, which puts a question to an operator."""
        running = [
            (session_id, campaign_id)
            for session_id in self._server_log.watched
            for campaign_id, campaign in self._sessions.state(session_id).campaigns.items()
            if campaign.unfinished and campaign.campaign.hosted
        ]
        for session_id, campaign_id in running:
            async with self._sessions.acting(session_id, None) as session:
                try:
                    await work(session_id, campaign_id)
                except UnavailableError:
                    raise
                except Exception as error:
                    _log.error("the campaign %s cannot go on: %s", campaign_id, error)
                    with suppress(QubituneError):
                        reason = f"its plans could not be run: {error}"
                        await session.campaigns.pause(campaign_id, _SERVER, reason)
