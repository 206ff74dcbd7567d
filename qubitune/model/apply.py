"""Writing commits to a lab's parameter files."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from qubitune.model.chip import target_phrase
from qubitune.model.record import Record


class ApplyStatus(StrEnum):
    QUEUED = "queued"
    APPLYING = "applying"
    APPLIED = "applied"
    FAILED = "failed"

    @property
    def in_flight(self) -> bool:
        return self in (ApplyStatus.QUEUED, ApplyStatus.APPLYING)


class Keep(StrEnum):
    """Whose value stays, where the lab's files have changed since we last read or wrote them."""

    LAB = "lab"
    OURS = "ours"


class ApplyRequest(Record):
    """Names commits. No caller ever supplies a value."""

    commit_ids: tuple[str, ...] = Field(min_length=1)
    idempotency_key: str = Field(min_length=1, max_length=128)
    push: bool = False
    skip_outdated: bool = False
    """Leave out a value that is superseded, suspect or vetoed, where the default is to refuse."""
    keep: Keep | None = None
    """None refuses."""


class LabEdit(Record):
    """A value that someone else has changed in a file. None is no value."""

    target: str
    parameter: str
    file: str
    last_seen: float | None
    found: float | None
    ours: float

    def __str__(self) -> str:
        was, now = ("no value" if v is None else f"{v:.12g}" for v in (self.last_seen, self.found))
        what = f"{self.parameter} of {target_phrase(self.target)} in {self.file}"
        return f"{what} went from {was} to {now}, and ours is {self.ours:.12g}"


class AppliedValue(Record):
    target: str
    parameter: str
    value: float
    files: tuple[str, ...]
    before: float | None
    """What the first of its files held."""


class Apply(Record):
    """One apply, as it stands. If it has failed, the files are as they were."""

    apply_id: str
    request: ApplyRequest
    hardware_id: str
    simulated: bool
    folder: str
    host: str = ""
    lock_file: str = ""
    """Held, on `host`, by the process that runs it."""
    requested_by: str
    requested_at: datetime
    status: ApplyStatus = ApplyStatus.QUEUED
    error: str = ""
    values: tuple[AppliedValue, ...] = ()
    without_file: dict[str, tuple[str, ...]] = {}
    """By parameter, the targets whose value has no place in the folder."""
    outdated: tuple[str, ...] = ()
    """The values that `skip_outdated` left out, each with its reason."""
    remarks: tuple[str, ...] = ()
    """What else a person should know or do."""
    lab_edits: tuple[LabEdit, ...] = ()
    """Those that stopped it, or that `keep` settled."""
    unapplied_commits: tuple[str, ...] = ()
    """Other commits whose values still stand, but were never applied."""
    target_files: tuple[str, ...] = ()
    changed_files: tuple[str, ...] = ()
    base_git_commit: str | None = None
    """After the pull. None outside a Git repository."""
    git_commit: str | None = None
    """The base again, if no file had to change."""
    ended_at: datetime | None = None

    @property
    def verified(self) -> bool:
        """An apply succeeds only once its values have been read back."""
        return self.status is ApplyStatus.APPLIED
