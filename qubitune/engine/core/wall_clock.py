"""Real time, which expiry and records use even where jobs run on a virtual clock."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
