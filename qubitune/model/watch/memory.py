"""What the watch knows of one target, beyond its stored values."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from qubitune.model.record import Record
from qubitune.model.values.stored import StoredValue


class Sample(NamedTuple):
    value: float
    variance: float
    at_s: float


class Belief(NamedTuple):
    """Where a drifting value stood at `at_s`, and how it moves. Some are logarithms."""

    mean: float
    variance: float
    at_s: float
    wander: float
    """The variance that each second adds."""
    anchor: Sample
    """An earlier reading, against which the wander is next measured."""
    jumps: float = 0.0
    watched_s: float = 0.0
    false_alarm: float = 0.0
    """The last move that probes saw and a full measurement did not."""
    bias: float = 0.0
    """What probes read too high."""


class Seen(NamedTuple):
    """A stored value."""

    revision: int
    measured_s: float
    drive: float | None = None
    """The stored amplitude of the π gate at that time."""
    frequency: float | None = None


class Setback(NamedTuple):
    """Tries of one task or plan that settled nothing."""

    tries: int
    retry_s: float
    reason: str
    """Empty after a plan that passed."""
    escalates: bool = False


class WatchMemory(Record):
    seen: dict[str, Seen] = {}
    beliefs: dict[str, Belief] = {}
    outdated: dict[str, str] = {}
    """The values that rest on something that has moved, and why."""
    setbacks: dict[str, Setback] = {}
    seconds: dict[str, float] = {}
    """By task or plan, the chip time that it takes here."""
    out_of_spec: dict[str, str] = {}
    """By parameter, a reason that names it."""
    defect: str | None = None
    """What calibration could not mend."""
    defect_is_failure: bool = False
    """False if it is only a figure that falls short, which must not hide a later failure."""
    applied_revision: int = 0

    def standing(self, values: Mapping[str, StoredValue]) -> dict[str, str]:
        """Of `out_of_spec`, what concerns values that are still the stored ones."""
        return {
            name: reason
            for name, reason in self.out_of_spec.items()
            if name in values
            and name in self.seen
            and values[name].revision == self.seen[name].revision
        }


class Reading(Record):
    """One look at a target, by a probe or by a full measurement."""

    at_s: float
    at: datetime
    task: str
    result_id: str
    values: dict[str, tuple[float, float]] = {}
    """Each with one sigma. There are none if it failed."""
    stored: dict[str, float] = {}
    """The same parameters as they were then stored."""
