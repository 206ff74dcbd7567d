"""What a person approves for a watch, and how far it has come.

Times in seconds are on the watch's clock: a simulator's own, or else seconds since 1970.
"""

from datetime import datetime
from typing import Literal

from pydantic import Field, StrictBool

from qubitune.model.record import Number, Record
from qubitune.model.watch.spec import ChipSpec, Spec

WATCH = "the watch"
"""Its name in commits and applies. No token can have it."""
HOUR_S = 3600.0
MAX_SIMULATED_HOURS = 24 * 366


class WatchTerms(Record):
    hours: Number = Field(default=24.0, gt=0, le=MAX_SIMULATED_HOURS)
    share: Number = Field(default=0.02, ge=1e-4, le=1)
    """Of the time, the most in which any of its jobs may hold hardware."""
    spec: ChipSpec = ChipSpec()
    largest_step_mhz: Number = Field(default=20.0, gt=0, le=1000)
    largest_amplitude_step: Number = Field(default=0.3, gt=0, le=10)
    """As a share of the stored amplitude."""
    apply: StrictBool = False
    only_when_offered: StrictBool = False
    drift: StrictBool = True
    """Whether a simulated chip drifts meanwhile."""


class Window(Record):
    """A time that the lab offers to the watch, or keeps from it."""

    window_id: str
    kind: Literal["offer", "refuse"]
    start_s: float
    end_s: float
    targets: tuple[str, ...] | None = None
    """Qubits. None is the whole chip."""
    by: str
    reason: str = ""


class WatchOrder(Record):
    watch_id: str
    terms: WatchTerms
    revisions: dict[str, int]
    """The watched targets, each with the revision of its stored values at the start."""
    spec: Spec
    own_specs: dict[str, Spec] = {}
    approved_by: str
    approved_at: datetime
    simulated: bool
    on_server: bool = False
    folder: str | None = None
    """The one to which a command's watch was allowed to apply."""
    start_s: float
    end_s: float
    drift_at_start_s: float = 0.0
    windows: tuple[Window, ...] = ()
    status: Literal["running", "stopped", "ended"] = "running"

    def spec_of(self, target: str) -> Spec:
        return self.own_specs.get(target, self.spec)

    def windows_after(self, now_s: float) -> tuple[Window, ...]:
        return tuple(each for each in self.windows if each.end_s > now_s)


class WatchProgress(Record):
    watch_id: str = ""
    at_s: float = 0.0
    credit_s: float = 0.0
    """Chip time that it may spend now."""
    earned_to_s: float = 0.0
    spent_s: float = 0.0
    probes: int = 0
    measurements: int = 0
    commits: int = 0
    asked_about_s: float | None = None
    """The end about which a person has been asked."""
    waits_for: str = ""
    """Why work that is due cannot start."""
