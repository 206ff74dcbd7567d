"""Finding the session behind an id, for a caller who may read it."""

from qubitune.engine.host import Host
from qubitune.engine.records.results import execution_entry
from qubitune.engine.service.sessions import Sessions
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.ledger import streams
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import NotFoundError
from qubitune.model.grant import Caller, Role
from qubitune.model.session.action import Action
from qubitune.model.session.summary import CampaignView


class Directory:
    def __init__(self, host: Host, sessions: Sessions) -> None:
        self._ledger, self._hardware_id = host.ledger, host.host_config.hardware_id
        self._sessions = sessions
        # A watch opens thousands, so lists leave them out. They are still found by their ids.
        self._watch_store, self._of_watches = WatchStore(host.ledger, self._hardware_id), set[str]()
        self._session_ids: list[str] = []
        self._session_ids_by_campaign: dict[str, str] = {}
        self._sessions_read = self._campaigns_read = 0

    def session_ids(self, caller: Caller) -> list[str]:
        """Newest first."""
        self._catch_up()
        return [each for each in reversed(self._session_ids) if _sees(caller, each)]

    def campaign_ids(self, caller: Caller) -> list[str]:
        """Newest first."""
        self._catch_up()
        return [
            campaign_id
            for campaign_id, session_id in reversed(self._session_ids_by_campaign.items())
            if _sees(caller, session_id) and session_id not in self._of_watches
        ]

    def campaign(self, campaign_id: str, caller: Caller) -> tuple[SessionState, CampaignState]:
        if campaign_id not in self._session_ids_by_campaign:
            self._catch_up()
        if (session_id := self._session_ids_by_campaign.get(campaign_id)) is None:
            raise NotFoundError(f"no campaign {campaign_id}")
        state = self._sessions.read(session_id, caller)
        return state, state.campaign(campaign_id)

    def listed_campaign(self, campaign_id: str) -> CampaignView:
        """For an id from `campaign_ids`."""
        summary = self._sessions.summary(self._session_ids_by_campaign[campaign_id])
        return summary.campaigns[campaign_id]

    async def action(self, session_id: str, action_id: str, caller: Caller) -> Action:
        action = self._sessions.read(session_id, caller).action(action_id)
        if not action.execution_status.in_flight or session_id not in self._sessions.awake:
            return action
        # Only the session can tell queued from running.
        async with self._sessions.acting(session_id, None) as session:
            return await session.actions.get(action_id)

    async def execution(self, execution_id: str, caller: Caller) -> Action:
        if entry := execution_entry(self._ledger, execution_id):
            return await self.action(self._holder(entry, caller), entry.action_id, caller)
        raise NotFoundError(f"no execution {execution_id}")

    async def task(self, task_id: str, caller: Caller) -> Action:
        action = await self.execution(task_id.partition(".")[0], caller)
        if action.execution is None or action.execution.task_id != task_id:
            raise NotFoundError(f"no task result {task_id}")
        return action

    def _holder(self, entry: streams.ExecutionEntry, caller: Caller) -> str:
        """An agent's session may have taken the result over under a linked grant."""
        own = caller.session_id
        if own and entry.action_id in self._sessions.state(own).actions:
            return own
        return entry.session_id

    def _catch_up(self) -> None:
        if records := self._ledger.read(streams.SESSIONS, self._sessions_read):
            self._of_watches = self._watch_store.all_session_ids()
        for record in records:
            self._sessions_read += 1
            entry = streams.SessionEntry.model_validate_json(record)
            if entry.hardware_id == self._hardware_id and entry.session_id not in self._of_watches:
                self._session_ids.append(entry.session_id)
        for record in self._ledger.read(streams.CAMPAIGNS, self._campaigns_read):
            self._campaigns_read += 1
            campaign = streams.CampaignEntry.model_validate_json(record)
            if campaign.hardware_id == self._hardware_id:
                self._session_ids_by_campaign[campaign.campaign_id] = campaign.session_id


def _sees(caller: Caller, session_id: str) -> bool:
    return caller.role is not Role.AGENT or caller.session_id == session_id
