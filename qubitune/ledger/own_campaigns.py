"""The campaigns that "the latest" can mean: those that a person or an agent asked for."""

from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import SESSIONS, CampaignEntry, SessionEntry, campaign_entries
from qubitune.ledger.watch import WatchStore


def own_campaigns(ledger: Ledger, hardware_id: str | None = None) -> list[CampaignEntry]:
    """Oldest first, and without a watch's recoveries."""
    of_watches = WatchStore(ledger, hardware_id or "").all_session_ids()
    return [
        entry
        for entry in campaign_entries(ledger)
        if entry.session_id not in of_watches and hardware_id in (None, entry.hardware_id)
    ]


def is_watched_since(ledger: Ledger, campaign: CampaignEntry) -> bool:
    of_watches = WatchStore(ledger, campaign.hardware_id).all_session_ids()
    for entry in map(SessionEntry.model_validate_json, reversed(ledger.read(SESSIONS))):
        if entry.session_id == campaign.session_id:
            break
        if entry.session_id in of_watches and entry.hardware_id == campaign.hardware_id:
            return True
    return False
