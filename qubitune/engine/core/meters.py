"""The figures that parts publish as they work. They go nowhere unless a sink is installed."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

Sink = Callable[["Meter", float, Mapping[str, str]], None]
sinks: list[Sink] = []


class Meter(NamedTuple):
    name: str
    kind: Literal["gauge", "counter", "histogram"]
    description: str

    def record(self, value: float, **tags: str) -> None:
        for sink in sinks:
            sink(self, value, tags)


ACTIONS_LEFT = Meter("actions_left", "gauge", "Actions that a session's budget still has.")
OUTCOMES = Meter("outcomes", "counter", "Ended actions, by task and status.")
QUEUE_LENGTH = Meter("queue_length", "gauge", "Jobs waiting for hardware.")
JOBS_PLAYING = Meter("jobs_playing", "gauge", "Jobs that hold a lease.")
LEASE_WAIT = Meter("lease_wait_seconds", "histogram", "Real time from asking to leasing.")
HARDWARE_SECONDS = Meter("hardware_seconds", "counter", "Chip time used, by readout line.")
