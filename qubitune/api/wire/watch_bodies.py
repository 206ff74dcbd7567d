"""The bodies of the routes under /watch."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from qubitune.model.chip import Selection
from qubitune.model.record import Number, Record
from qubitune.model.watch.order import HOUR_S, MAX_SIMULATED_HOURS, WatchTerms
from qubitune.model.watch.spec import ChipSpec, Spec

_SecondsFromNow = Annotated[Number, Field(ge=0, le=MAX_SIMULATED_HOURS * HOUR_S)]


class WatchRequest(WatchTerms):
    targets: Selection | None = None

    @property
    def terms(self) -> WatchTerms:
        return WatchTerms(**{name: own for name, own in self if name != "targets"})


class WatchDraft(Record):
    """What an order would grant."""

    terms: WatchTerms
    specs: dict[str, Spec]
    """Of each watched target."""


class Renewal(Record):
    hours: Number | None = None
    """From now. By default, as many as were first granted."""


class WindowRequest(Record):
    """Each time is a number of seconds from now, or an ISO timestamp with its zone."""

    kind: Literal["offer", "refuse"]
    start: _SecondsFromNow | AwareDatetime = 0.0
    end: _SecondsFromNow | AwareDatetime
    targets: Selection | None = None
    reason: str = Field(default="", max_length=200)


class CheckRequest(Record):
    targets: Selection | None = None
    spec: ChipSpec | None = None
    """By default, that of the latest watch."""
