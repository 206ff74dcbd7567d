"""A qubit's stored calibration."""

from datetime import datetime
from typing import Literal

from qubitune.model.record import Record

Cause = Literal[
    "import", "commit", "failure", "recovery", "manual", "revert", "cooldown", "verdict"
]


class StoredValue(Record):
    value: float
    error: float | None = None
    unit: str = ""
    revision: int
    """The change that wrote it, counted from 1."""
    calibrated_at: datetime | None = None
    """None for an imported value, whose age is unknown."""
    session_id: str | None = None
    action_id: str | None = None
    task_id: str | None = None
    readout_duration: float | None = None
    suspect: bool = False


class Calibration(Record):
    """One change to a qubit's values, and all of them as they then stood."""

    revision: int = 0
    cause: Cause = "import"
    by: str = ""
    reason: str = ""
    at: datetime | None = None
    commit_id: str | None = None
    values: dict[str, StoredValue] = {}
    failure: str | None = None
    """Why the qubit's latest plan did not pass."""

    @property
    def numbers(self) -> dict[str, float]:
        return {name: stored.value for name, stored in self.values.items()}

    @property
    def changed(self) -> dict[str, StoredValue]:
        return {name: s for name, s in self.values.items() if s.revision == self.revision}
