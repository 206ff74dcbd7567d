"""The names of the ledger's streams, and the small records that index them."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from pydantic import TypeAdapter

from qubitune.ledger.store import Append, Ledger
from qubitune.model.chip import Chip
from qubitune.model.record import Record
from qubitune.model.session.events import Event

SESSIONS = "sessions"
CAMPAIGNS = "campaigns"
CHIPS = "chip/"


class SessionEntry(Record):
    session_id: str
    hardware_id: str


class CampaignEntry(SessionEntry):
    """With all that is needed to take the campaign up again."""

    campaign_id: str
    simulated: bool
    chip_revision: int
    task_folders: tuple[str, ...]


class ExecutionEntry(Record):
    session_id: str
    action_id: str


def session_stream(session_id: str) -> str:
    return f"session/{session_id}"


def summary_stream(session_id: str) -> str:
    return f"summary/{session_id}"


def executions_stream(day: str) -> str:
    """Execution `YYYYMMDD-NNN` is record NNN of that day, counted from 1."""
    return f"executions/{day}"


def job_stream(job_id: str) -> str:
    """A record before the job starts, and another when it has ended."""
    return f"job/{job_id}"


def device_stream(hardware_id: str) -> str:
    return f"device/{hardware_id}"


def screening_stream(hardware_id: str) -> str:
    """Fingerprints of the data that the driver has returned."""
    return f"screening/{hardware_id}"


def target_memory_stream(hardware_id: str, target: str) -> str:
    return f"memory/{hardware_id}/{target}"


def lock_stream(hardware_id: str) -> str:
    return f"lock/{hardware_id}"


def at_end(ledger: Ledger, stream: str, record: Record) -> dict[str, Append]:
    return {stream: Append(ledger.last(stream)[0], [record.model_dump_json()])}


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def read_events(
    ledger: Ledger, session_id: str, start: int = 0, limit: int | None = None
) -> list[Event]:
    records = ledger.read(session_stream(session_id), start, limit)
    return [_events().validate_json(record) for record in records]


def events_among(records: Iterable[str], kinds: Collection[type[Event]]) -> Iterator[Event]:
    """Those of these kinds, and perhaps others. Most others are not even parsed."""
    marks = [f'"{kind.model_fields["kind"].default}"' for kind in kinds]
    wanted = re.compile("|".join(marks)).search
    return map(_events().validate_json, filter(wanted, records))


def describe_chip(ledger: Ledger, hardware_id: str, chip: Chip) -> int:
    """Records the chip if it has changed, and returns its revision."""
    revision, last = ledger.last(CHIPS + hardware_id)
    if (record := chip.model_dump_json()) == last:
        return revision
    ledger.append({CHIPS + hardware_id: Append(revision, [record])})
    return revision + 1


def chip_of(ledger: Ledger, campaign: CampaignEntry) -> Chip:
    (record,) = ledger.read(CHIPS + campaign.hardware_id, campaign.chip_revision - 1, 1)
    return Chip.model_validate_json(record)


def campaign_entries(ledger: Ledger) -> list[CampaignEntry]:
    """Oldest first."""
    return [CampaignEntry.model_validate_json(record) for record in ledger.read(CAMPAIGNS)]
