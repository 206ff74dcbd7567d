"""A qubit as `Lab.stored`, `Client.stored` and REST give it."""

from collections.abc import Callable

from qubitune.ledger.restrictions import Restrictions, read_lock, read_quarantines
from qubitune.ledger.store import Ledger
from qubitune.model.chip import Chip, Qubit
from qubitune.model.stored import Calibration


class StoredQubit(Qubit, Calibration):
    """Its wiring, its present values, and what keeps it from being measured."""

    qid: str
    excluded: str | None
    held_by: str | None
    quarantined: str | None


def viewer(
    ledger: Ledger, hardware_id: str, chip: Chip
) -> Callable[[str, Calibration], StoredQubit]:
    excluded, (_, lock) = (
        Restrictions(ledger, hardware_id).excluded(),
        read_lock(ledger, hardware_id),
    )
    quarantined = read_quarantines(ledger, hardware_id)

    def view(target: str, stored: Calibration) -> StoredQubit:
        return StoredQubit(
            **dict(chip.qubits[target]) | dict(stored) | {"design": chip.design_of(target)},
            qid=target,
            excluded=excluded.get(target),
            held_by=lock.set_aside.get(target),
            quarantined=quarantined.get(target),
        )

    return view
