"""The campaigns of a state directory that no server has open: reading and cancelling them."""

from contextlib import closing
from pathlib import Path

from qubitune.api.setup.chip_file import load_chip
from qubitune.api.setup.chip_lock import sole_use
from qubitune.api.setup.truth import with_truth
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.reports import campaign_report
from qubitune.engine.records.summaries import campaign_view, kept_summary, summarise
from qubitune.engine.session.campaigns import cancelled_plans, status_change
from qubitune.ledger.own_campaigns import own_campaigns
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append
from qubitune.ledger.streams import CampaignEntry, campaign_entries, chip_of, session_stream
from qubitune.model.errors import NotFoundError
from qubitune.model.reading.limits import USUALLY_LISTED
from qubitune.model.session.report import CampaignReport
from qubitune.model.session.summary import CampaignView
from qubitune.model.statuses import CampaignStatus


class OfflineCampaigns:
    """Its methods are those of a `Client`. Nothing here touches an instrument."""

    def __init__(self, state: Path, by: str) -> None:
        self._storage, self._by = Storage.at(state), by
        with closing(self._storage.open_to_read()) as ledger:
            self.entries = {each.campaign_id: each for each in reversed(campaign_entries(ledger))}
            self._listed = [each.campaign_id for each in reversed(own_campaigns(ledger))]

    def campaigns(self, limit: int = USUALLY_LISTED) -> list[CampaignView]:
        return [self.status(campaign_id) for campaign_id in self._listed[:limit]]

    def status(self, campaign_id: str | None = None) -> CampaignView:
        entry = self._entry(campaign_id or next(iter(self._listed or self.entries)))
        with closing(self._storage.open_to_read()) as ledger:
            summary = kept_summary(ledger, entry.session_id) or summarise(
                load_session(ledger, entry.session_id)[0]
            )
        return summary.campaigns[entry.campaign_id]

    def report(self, campaign_id: str) -> CampaignReport:
        entry = self._entry(campaign_id)
        with closing(self._storage.open_to_read()) as ledger:
            state, chip = load_session(ledger, entry.session_id)[0], chip_of(ledger, entry)
            report = campaign_report(state, state.campaign(campaign_id), ledger)
            is_twin = chip.backend.name == "twin"
            return with_truth(report, load_chip(chip)[1], ledger) if is_twin else report

    def cancel(self, campaign_id: str, reason: str = "") -> CampaignView:
        entry, storage = self._entry(campaign_id), self._storage
        with sole_use(storage.directory, entry.hardware_id), closing(storage.open()) as ledger:
            state, length = load_session(ledger, entry.session_id)
            campaign = state.campaign(campaign_id)
            events = [
                *status_change(campaign, CampaignStatus.CANCELLED, self._by, reason),
                *cancelled_plans(campaign, self._by),
            ]
            records = [event.model_dump_json() for event in events]
            ledger.append({session_stream(entry.session_id): Append(length, records)})
        for event in events:
            state.apply(event)
        return campaign_view(state, campaign)

    def _entry(self, campaign_id: str) -> CampaignEntry:
        if campaign_id not in self.entries:
            raise NotFoundError(f"{self._storage.directory} holds no campaign {campaign_id}")
        return self.entries[campaign_id]
