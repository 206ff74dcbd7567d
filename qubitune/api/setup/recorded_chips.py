"""Finding things in a state directory, without starting anything."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qubitune.ledger.own_campaigns import own_campaigns
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import (
    CHIPS,
    SESSIONS,
    CampaignEntry,
    SessionEntry,
    campaign_entries,
    chip_of,
    session_stream,
)
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.setup.chip_file import ChipSource


class RecordedChip(NamedTuple):
    hardware_id: str
    chip: Chip
    simulated: bool


def latest_campaign(
    ledger: Ledger, storage: Storage, chip: str | None = None, seed: int | None = None
) -> CampaignEntry:
    """Of any chip, or of the one named. Without `seed`, a twin of any seed will do."""
    wanted, seen = _Wanted.named(chip, seed), set()
    for entry in reversed(own_campaigns(ledger)):
        if entry.hardware_id not in seen:
            seen.add(entry.hardware_id)
            if wanted.matches(chip_of(ledger, entry)):
                return entry
    raise BadInputError(f"{storage.directory} holds no campaign{wanted}; is --state right?")


def recorded_chips(
    ledger: Ledger, storage: Storage, chip: "ChipSource | None" = None, seed: int | None = None
) -> list[RecordedChip]:
    """Those that match, and at least one. The last one run comes first, and any never run last."""
    entries = map(SessionEntry.model_validate_json, ledger.read(SESSIONS))
    sessions: dict[str, str | None] = {}
    for entry in reversed(list(entries)):
        sessions.setdefault(entry.hardware_id, entry.session_id)
    for stream in ledger.streams(CHIPS):
        sessions.setdefault(stream.removeprefix(CHIPS), None)
    wanted, found = _Wanted.named(chip, seed), []
    for hardware_id, session_id in sessions.items():
        recorded = Chip.model_validate_json(ledger.last(CHIPS + hardware_id)[1] or "")
        if wanted.matches(recorded):
            simulated = recorded.backend.name == "twin"
            if session_id:
                # Not through the events' validator, which takes long to build.
                (opened,) = ledger.read(session_stream(session_id), 0, 1)
                simulated = json.loads(opened)["charter"]["simulated"]
            found.append(RecordedChip(hardware_id, recorded, simulated))
    if not found:
        raise BadInputError(f"{storage.directory} holds no values{wanted}; is --state right?")
    return found


def last_task_folders(ledger: Ledger, hardware_id: str) -> tuple[str, ...]:
    """Those of the chip's latest campaign that are still there."""
    entries = [each for each in campaign_entries(ledger) if each.hardware_id == hardware_id]
    return tuple(f for entry in entries[-1:] for f in entry.task_folders if Path(f).is_dir())


class _Wanted(NamedTuple):
    chip_id: str | None
    seed: int | None

    @classmethod
    def named(cls, chip: "ChipSource | None", seed: int | None) -> "_Wanted":
        if chip is None:
            return cls(None, seed)
        from qubitune.api.setup.chip_file import chip_id_of

        return cls(chip_id_of(chip), seed)

    def matches(self, chip: Chip) -> bool:
        seed = chip.backend.options.get("seed", 0)
        return self.chip_id in (None, chip.id) and self.seed in (None, seed)

    def __str__(self) -> str:
        of_chip = f" of {self.chip_id}" if self.chip_id else ""
        return of_chip + ("" if self.seed is None else f" with seed {self.seed}")
