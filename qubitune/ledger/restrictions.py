"""What holds across sessions: revoked tokens, and qubits excluded, held or quarantined.

Each session reads them afresh before every action, wherever it runs.
"""

import json
from collections.abc import Mapping
from datetime import datetime

from qubitune.ledger.hardware_file import HardwareFile, hardware_directory
from qubitune.ledger.store import Append, Ledger
from qubitune.ledger.streams import device_stream, lock_stream
from qubitune.model.record import Record

CUT_OFF = "a job was playing when the device stopped"


class DeviceRecord(Record):
    clock_s: float = 0.0
    drift_s: float = 0.0
    """How much of the clock's time has passed while a simulator was `drifting`."""
    drifting: bool = False
    playing: tuple[str, ...] = ()
    retuned: tuple[str, ...] = ()
    """Those of them whose oscillators may not be where the lab has them."""
    at: datetime | None = None


class LockRecord(Record):
    """What the hardware lock keeps from jobs."""

    quarantined: dict[str, str] = {}
    set_aside: dict[str, str] = {}
    """By qubit, the operator who is using its hardware."""
    by: str | None = None
    at: datetime | None = None


def read_lock(ledger: Ledger, hardware_id: str) -> tuple[int, LockRecord]:
    length, record = ledger.last(lock_stream(hardware_id))
    return length, LockRecord.model_validate_json(record or "{}")


def read_device(ledger: Ledger, hardware_id: str) -> tuple[int, DeviceRecord]:
    length, record = ledger.last(device_stream(hardware_id))
    return length, DeviceRecord.model_validate_json(record or "{}")


def read_quarantines(ledger: Ledger, hardware_id: str) -> dict[str, str]:
    """By qubit, the reason, whichever state directory on this machine it arose in."""
    lock = read_lock(ledger, hardware_id)[1]
    on_machine = HardwareFile(hardware_directory(), hardware_id).read()
    return on_machine.quarantines_with(lock.quarantined, lock.at)


class Restrictions:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger = ledger
        self._revoked, self._excluded = f"revoked/{hardware_id}/", f"excluded/{hardware_id}"

    def is_revoked(self, token_name: str) -> bool:
        return self._ledger.last(self._revoked + token_name)[0] > 0

    def revocation(self, token_name: str) -> dict[str, Append]:
        return {self._revoked + token_name: Append(0, ["{}"])}

    def excluded(self) -> dict[str, str]:
        """By qubit, who excluded it and why."""
        reasons: dict[str, str] = json.loads(self._ledger.last(self._excluded)[1] or "{}")
        return reasons

    def exclusion(self, changes: Mapping[str, str | None]) -> dict[str, Append]:
        """Gives these qubits a reason, or with None takes them back in."""
        length, record = self._ledger.last(self._excluded)
        reasons = {t: why for t, why in {**json.loads(record or "{}"), **changes}.items() if why}
        return {self._excluded: Append(length, [json.dumps(reasons)])}
