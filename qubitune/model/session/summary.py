"""A session and its campaigns at a glance."""

from datetime import datetime

from qubitune.model.grant import Grant, SessionTerms
from qubitune.model.record import Record
from qubitune.model.session.report import Progress
from qubitune.model.statuses import CampaignStatus, SessionStatus


class CampaignView(Record):
    campaign_id: str
    session_id: str
    name: str
    chip_id: str
    simulated: bool
    hosted: bool
    submitted_by: str
    submitted_at: datetime
    status: CampaignStatus
    status_reason: str
    ended: bool
    progress: Progress
    hardware_quiet: bool | None = None
    """Nothing plays on the chip, and nothing is about to. Only a server knows."""


class SessionSummary(Record):
    charter: SessionTerms
    status: SessionStatus
    """As last recorded: the session may have expired since."""
    continues: list[str]
    state_version: int
    target_versions: dict[str, int]
    actions_used: int
    chip_seconds_used: float
    """Summed over qubits, with the whole allowance of every action in flight."""
    updated_at: datetime
    campaigns: dict[str, CampaignView]


class CampaignEstimate(Record):
    """A dry run. It has no grant if no qubit is selected."""

    name: str = ""
    qubits: int = 0
    couplings: int = 0
    straight_actions: int = 0
    estimated_chip_seconds: float = 0.0
    simulated: bool
    grant: Grant | None = None
    excluded: dict[str, str] = {}
    """Qubits that an operator has excluded, and that no campaign measures."""
