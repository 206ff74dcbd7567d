"""A qubit or a coupling, as `Lab.stored`, `Client.stored` and REST give it."""

from typing import Any

from qubitune.ledger.restrictions import Restrictions, read_lock, read_quarantines
from qubitune.ledger.store import Ledger
from qubitune.model.chip import Chip, Qubit, control_first, qubits_of
from qubitune.model.values.stored import Calibration


class StoredTarget(Calibration):
    """Its present values, and what keeps it from being measured."""

    qid: str
    excluded: str | None
    held_by: str | None
    quarantined: str | None


class StoredQubit(Qubit, StoredTarget):
    """With its wiring."""


class StoredCoupling(StoredTarget):
    """What keeps one of its qubits from being measured keeps it too."""

    direction: list[str] | None
    """The control, then the target. None while no gate is stored."""


class Views:
    def __init__(self, ledger: Ledger, hardware_id: str, chip: Chip) -> None:
        self._chip = chip
        self._restrictions = {
            "excluded": Restrictions(ledger, hardware_id).excluded(),
            "held_by": read_lock(ledger, hardware_id)[1].set_aside,
            "quarantined": read_quarantines(ledger, hardware_id),
        }

    def qubit(self, target: str, stored: Calibration) -> StoredQubit:
        wiring = dict(self._chip.qubits[target]) | {"design": self._chip.design_of(target)}
        return StoredQubit(**wiring, **dict(stored), **self._kept(target))

    def coupling(self, target: str, stored: Calibration) -> StoredCoupling:
        direction = control_first(target, stored.numbers)
        return StoredCoupling(**dict(stored), **self._kept(target), direction=direction)

    def _kept(self, target: str) -> dict[str, Any]:
        parts = (target, *qubits_of(target))
        return {"qid": target} | {
            field: next((reasons[each] for each in parts if each in reasons), None)
            for field, reasons in self._restrictions.items()
        }
