"""A qubit's stored calibration."""

from collections.abc import Collection, Mapping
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

    def next(
        self,
        cause: Cause,
        by: str,
        at: datetime,
        *,
        written: Mapping[str, StoredValue] | None = None,
        kept: Mapping[str, StoredValue] | None = None,
        reason: str = "",
        commit_id: str | None = None,
    ) -> "Calibration":
        """The next revision. It writes `written` over `kept`, which is all by default."""
        revision = self.revision + 1
        new = {n: v.model_copy(update={"revision": revision}) for n, v in (written or {}).items()}
        return Calibration(
            revision=revision,
            cause=cause,
            by=by,
            reason=reason,
            at=at,
            commit_id=commit_id,
            values={**(self.values if kept is None else kept), **new},
            failure=self.failure,
        )

    def with_suspect(self, names: Collection[str]) -> dict[str, StoredValue]:
        """All values, with these marked."""
        marked = {name: self.values[name].model_copy(update={"suspect": True}) for name in names}
        return self.values | marked

    @property
    def changed(self) -> dict[str, StoredValue]:
        return {name: s for name, s in self.values.items() if s.revision == self.revision}
