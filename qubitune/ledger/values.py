"""Stored values: one stream a qubit. Its last record is the qubit's whole calibration."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from qubitune.ledger.store import Append, Ledger, LengthConflictError
from qubitune.model.chip import target_order
from qubitune.model.parameters import PARAMETERS
from qubitune.model.record import Record
from qubitune.model.stored import Calibration, StoredValue

AnswerT = TypeVar("AnswerT")


class _Place(Record):
    target: str
    revision: int


class ValueStore:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._prefix = ledger, f"values/{hardware_id}/"
        self._reverts = f"revert/{hardware_id}/"

    def targets(self) -> list[str]:
        streams = self._ledger.streams(self._prefix)
        return sorted((stream.removeprefix(self._prefix) for stream in streams), key=target_order)

    def current(self, target: str) -> Calibration:
        _, record = self._ledger.last(self._prefix + target)
        return Calibration.model_validate_json(record) if record else Calibration()

    def of(self, targets: Iterable[str]) -> dict[str, Calibration]:
        return {target: self.current(target) for target in targets}

    def history(self, target: str, start: int = 0, limit: int | None = None) -> list[Calibration]:
        records = self._ledger.read(self._prefix + target, start, limit)
        return [Calibration.model_validate_json(record) for record in records]

    def at(self, target: str, revision: int) -> Calibration:
        (calibration,) = self.history(target, revision - 1, 1)
        return calibration

    def revert(self, commit_id: str) -> tuple[str, Calibration] | None:
        """A revert's qubit and record. Every other commit is found in its session."""
        _, record = self._ledger.last(self._reverts + commit_id)
        if record is None:
            return None
        place = _Place.model_validate_json(record)
        return place.target, self.at(place.target, place.revision)

    def change(self, target: str, calibration: Calibration) -> dict[str, Append]:
        """To append beside its cause. It fails if the revision before is no longer the last."""
        record = calibration.model_dump_json(exclude_defaults=True)
        writes = {self._prefix + target: Append(calibration.revision - 1, [record])}
        if calibration.cause == "revert":
            place = _Place(target=target, revision=calibration.revision)
            writes[f"{self._reverts}{calibration.commit_id}"] = Append(0, [place.model_dump_json()])
        return writes

    def changes(self, calibrations: Mapping[str, Calibration]) -> dict[str, Append]:
        writes: dict[str, Append] = {}
        for target, calibration in calibrations.items():
            writes |= self.change(target, calibration)
        return writes


def until_recorded(attempt: Callable[[], AnswerT]) -> AnswerT:
    """Reads, changes and appends again for as long as another write comes between."""
    while True:
        with suppress(LengthConflictError):
            return attempt()


def imported(numbers: Mapping[str, float], by: str, at: datetime) -> Calibration:
    """A qubit's first record, from values that something else measured."""
    values = {
        name: StoredValue(
            value=value, unit=PARAMETERS[name].unit if name in PARAMETERS else "", revision=1
        )
        for name, value in numbers.items()
    }
    return Calibration().next("import", by, at, written=values)
