"""What a lab's files held whenever we read or wrote them: one stream a qubit."""

from collections.abc import Iterator, Mapping
from typing import Literal

from qubitune.ledger.store import Append, Ledger
from qubitune.ledger.streams import at_end
from qubitune.ledger.values import until_recorded
from qubitune.model.record import Record

Cause = Literal["first look", "import", "apply"]


class Sighting(Record):
    cause: Cause
    folder: str
    first_git_commit: str | None = None
    """Clones share it."""
    values: dict[str, dict[str, float]]
    """By parameter, then by file."""
    whole: bool = False
    """Then a parameter that is not listed had no value. Otherwise it was not looked at."""
    unreadable: tuple[str, ...] = ()
    """Files of which nothing is known."""
    apply_id: str | None = None
    """If that has failed, it may have put the earlier values back."""


class SightingLog:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._prefix = ledger, f"sightings/{hardware_id}/"

    def newest_first(self, target: str) -> Iterator[Sighting]:
        return map(Sighting.model_validate_json, reversed(self._ledger.read(self._prefix + target)))

    def add(self, sightings: Mapping[str, Sighting]) -> None:
        def attempt() -> None:
            writes: dict[str, Append] = {}
            for target, sighting in sightings.items():
                writes |= at_end(self._ledger, self._prefix + target, sighting)
            self._ledger.append(writes)

        until_recorded(attempt)
