"""What a watch did, and why."""

from datetime import datetime
from typing import Literal

from qubitune.model.record import Record

WatchEventKind = Literal[
    "started",
    "renewed",
    "lapsing",
    "stopped",
    "ended",
    "left_spec",
    "regained_spec",
    "defect",
    "recalibrated",
    "confirmed",
    "failed",
    "applied",
    "apply_failed",
]


class WatchEvent(Record):
    kind: WatchEventKind
    watch_id: str | None
    """None for what `qubitune check` found."""
    at_s: float
    at: datetime
    target: str | None = None
    reason: str = ""
    task: str | None = None
    result_id: str | None = None
    commit_ids: tuple[str, ...] = ()
    before: dict[str, float] = {}
    after: dict[str, float] = {}
