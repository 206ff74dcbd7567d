"""A watch's log by target and by kind, though the ledger keeps one for the whole chip."""

import threading
from collections import defaultdict

from qubitune.ledger.watch import WatchStore
from qubitune.model.watch.events import WatchEvent

_EVENTS_AT_A_TIME = 1000
_ROUTINE = ("recalibrated", "confirmed", "applied")


class WatchLog:
    """It keeps only each event's place in the log. Any thread may call it."""

    def __init__(self, store: WatchStore) -> None:
        self._store, self._lock, self._read = store, threading.Lock(), 0
        self._places: dict[tuple[str | None, bool], list[int]] = defaultdict(list)

    def places(self, target: str | None, with_routine: bool = True) -> list[int]:
        """Oldest first. No target stands for the whole log."""
        with self._lock:
            while events := self._store.events(self._read, _EVENTS_AT_A_TIME):
                for place, event in enumerate(events, self._read):
                    for subject in {None, event.target}:
                        self._places[subject, True].append(place)
                        if event.kind not in _ROUTINE:
                            self._places[subject, False].append(place)
                self._read += len(events)
            return list(self._places.get((target, with_routine), ()))

    def at(self, place: int) -> WatchEvent:
        return self._store.events(place, 1)[0]
