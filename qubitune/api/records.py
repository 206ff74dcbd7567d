"""Finding things in a state directory, without starting anything."""

from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import CampaignEntry, campaign_entries, chip_of
from qubitune.model.errors import BadInputError


def latest_campaign(
    ledger: Ledger, storage: Storage, chip: str | None = None, seed: int | None = None
) -> CampaignEntry:
    """Of any chip, or of the one named. Without `seed`, a twin of any seed will do."""
    chip_id = None
    if chip is not None:
        from qubitune.api.chip_file import chip_id_of

        chip_id = chip_id_of(chip)
    seen = set()
    for entry in reversed(campaign_entries(ledger)):
        if entry.hardware_id not in seen:
            seen.add(entry.hardware_id)
            recorded = chip_of(ledger, entry)
            if chip_id in (None, recorded.id) and seed in (
                None,
                recorded.backend.options.get("seed", 0),
            ):
                return entry
    wanted = (f" of {chip_id}" if chip_id else "") + ("" if seed is None else f" with seed {seed}")
    raise BadInputError(f"{storage.directory} holds no campaign{wanted}; is --state right?")
