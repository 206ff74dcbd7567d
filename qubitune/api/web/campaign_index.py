"""One chip's campaigns, found without replaying the sessions that a page does not show."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from qubitune.api.setup.recorded_chips import RecordedChip
from qubitune.api.web.watch_log import WatchLog
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.summaries import kept_summary
from qubitune.gates.state.campaign import CampaignState
from qubitune.gates.state.session import SessionState
from qubitune.ledger import streams
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import is_coupling, qubits_of
from qubitune.model.errors import NotFoundError
from qubitune.model.session.events import CampaignAdmitted, SessionOpened
from qubitune.model.session.verdict import Verdict
from qubitune.model.values.stored import Calibration
from qubitune.model.watch.order import WATCH

View = dict[str, Any]
"""What a page is drawn from. It holds records and plain values, and travels as JSON."""

_EVENTS_AT_A_TIME = 8
# A few campaigns of the largest chip.
_HEALTHS_KEPT = 8192


class Heading(NamedTuple):
    """What never changes about a campaign."""

    campaign_id: str
    session_id: str
    name: str
    submitted_at: datetime
    targets: frozenset[str]
    couplings: int
    owns_session: bool
    expires_at: datetime
    is_recovery: bool


class Opened(NamedTuple):
    state: SessionState
    campaign: CampaignState


class Found(NamedTuple):
    """A qubit as a campaign found it."""

    health: str | None
    errors: dict[str, float | None]


class CampaignIndex:
    def __init__(
        self,
        ledger: Ledger,
        recorded: RecordedChip,
        state_of: Callable[[str], SessionState],
        only: str | None = None,
    ) -> None:
        """With `only` a campaign's id, the other campaigns are not read."""
        self.ledger, self.state_of, self._only = ledger, state_of, only
        self.hardware_id, self.chip, self.simulated = recorded
        self.values = ValueStore(ledger, self.hardware_id)
        self.watch = WatchStore(ledger, self.hardware_id)
        self.watch_log = WatchLog(self.watch)
        self._stored: dict[str, tuple[list[int], Calibration]] = {}
        self.found_at = lru_cache(_HEALTHS_KEPT)(self._found_at)
        """Of a qubit and a revision."""
        self.headings: list[Heading] = []
        """Newest first, without the recoveries."""
        self.recoveries: list[Heading] = []
        """The watch's own campaigns, newest first. They would push people's out of sight."""
        self._entries_read = self.verdicts_read = 0
        self.verdicts: dict[str, list[Verdict]] = {}
        """By action, oldest first."""
        self.catch_up()

    def _found_at(self, target: str, revision: int) -> Found:
        stored = self.values.at(target, revision)
        return Found(stored.health, {name: each.error for name, each in stored.values.items()})

    def catch_up(self) -> None:
        self.watch_events = self.watch.count_events()
        for record in self.ledger.read(streams.CAMPAIGNS, self._entries_read):
            entry = streams.CampaignEntry.model_validate_json(record)
            if entry.hardware_id == self.hardware_id and self._only in (None, entry.campaign_id):
                heading = self._heading(entry)
                (self.recoveries if heading.is_recovery else self.headings).insert(0, heading)
            self._entries_read += 1
        for verdict in VerdictLog(self.ledger, self.hardware_id).page(self.verdicts_read):
            self.verdicts.setdefault(verdict.action_id, []).append(verdict)
            self.verdicts_read += 1

    def rejection(self, action_id: str | None) -> str | None:
        for verdict in self.verdicts.get(action_id or "", ()):
            if verdict.rejects:
                return verdict.mark.reason
        return None

    def up_to(self, campaign_id: str | None) -> list[Heading]:
        """That campaign, or the newest, and then the earlier ones."""
        if campaign_id is None:
            return self.headings[:]
        for headings in (self.headings, self.recoveries):
            for index, heading in enumerate(headings):
                if heading.campaign_id == campaign_id:
                    return headings[index:]
        raise NotFoundError(f"{self.chip.id} has no campaign {campaign_id}")

    def scope(self, campaign_id: str | None) -> list[Heading]:
        """That campaign alone, or all of them."""
        return self.up_to(campaign_id)[: 1 if campaign_id else None]

    def open(self, heading: Heading) -> Opened:
        state = self.state_of(heading.session_id)
        return Opened(state, state.campaign(heading.campaign_id))

    def stored(self, target: str) -> Calibration:
        """Reading and judging a large chip's values anew for each view would take a second."""
        # A coupling's values are judged against its qubits'.
        revisions = list(map(self.values.revision, dict.fromkeys((target, *qubits_of(target)))))
        if (known := self._stored.get(target)) is None or known[0] != revisions:
            known = self._stored[target] = revisions, self.values.current(target)
        return known[1]

    def couplings_shown(self, campaign_id: str | None) -> list[str]:
        """All of them, once that campaign, or else anything, has had to do with one."""
        scope = self.scope(campaign_id)
        is_used = any(each.couplings for each in scope) or (
            campaign_id is None and self.values.couplings_of(self.chip)
        )
        return self.chip.coupling_ids if is_used else []

    def at_work(self, headings: Sequence[Heading]) -> list[Opened]:
        """Those that are unfinished and may still go on, however many came after them."""
        moment = now()
        live = (each for each in headings if each.expires_at > moment and not self._has_ended(each))
        return [each for each in map(self.open, live) if each.campaign.unfinished]

    def _has_ended(self, heading: Heading) -> bool:
        """As far as can be told without a replay."""
        kept = kept_summary(self.ledger, heading.session_id)
        return kept is not None and kept.campaigns[heading.campaign_id].ended

    def shown_for(self, targets: Collection[str], headings: Sequence[Heading]) -> dict[str, Opened]:
        """For each target, the first of these campaigns that is at work on it, or else has it."""
        found: dict[str, Opened] = {}
        for each in reversed(self.at_work(headings)):
            found |= dict.fromkeys(each.campaign.unfinished.intersection(targets), each)
        lacking = set(targets).difference(found)
        for heading in headings:
            if members := lacking & heading.targets:
                found |= dict.fromkeys(members, self.open(heading))
                lacking -= members
        return found

    def _heading(self, entry: streams.CampaignEntry) -> Heading:
        """A campaign is nearly always admitted within its session's first few events."""
        (opening,) = streams.read_events(self.ledger, entry.session_id, 0, 1)
        assert isinstance(opening, SessionOpened)
        for start in count(1, _EVENTS_AT_A_TIME):
            events = streams.read_events(self.ledger, entry.session_id, start, _EVENTS_AT_A_TIME)
            if not events:
                break
            admitted = (event.campaign for event in events if isinstance(event, CampaignAdmitted))
            for campaign in admitted:
                if campaign.campaign_id == entry.campaign_id:
                    targets = frozenset(campaign.request.plans_by_target())
                    return Heading(
                        entry.campaign_id,
                        entry.session_id,
                        campaign.request.name,
                        campaign.submitted_at,
                        targets,
                        sum(map(is_coupling, targets)),
                        campaign.completes_session,
                        opening.charter.expires_at,
                        campaign.submitted_by.name == WATCH,
                    )
        raise NotFoundError(f"the session {entry.session_id} has no campaign {entry.campaign_id}")
