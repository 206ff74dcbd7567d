"""The bodies of the routes under /watch."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from qubitune.model.chip import Selection
from qubitune.model.record import Number, Record
from qubitune.model.watch.order import HOUR_S, MAX_SIMULATED_HOURS, WatchTerms
from qubitune.model.watch.spec import ChipSpec, Spec

_FURTHEST_S = MAX_SIMULATED_HOURS * HOUR_S


def _as_moment(given: object) -> float | datetime:
    """Pydantic would take `"60"` or a large number for a Unix time, which has long passed."""
    if isinstance(given, int | float) and not isinstance(given, bool) and abs(given) <= _FURTHEST_S:
        return given
    with suppress(ValueError):
        if isinstance(given, str) and (at := datetime.fromisoformat(given)).tzinfo:
            return at
    raise ValueError(
        f"must be a number of seconds from now, up to {_FURTHEST_S:,.0f}, "
        "or an ISO timestamp with its zone"
    )


_Moment = Annotated[float | datetime, BeforeValidator(_as_moment)]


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
    start: _Moment = 0.0
    end: _Moment
    targets: Selection | None = None
    reason: str = Field(default="", max_length=200)


class CheckRequest(Record):
    targets: Selection | None = None
    spec: ChipSpec | None = None
    """By default, that of the latest watch."""
