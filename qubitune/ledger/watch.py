"""A chip's watch: its order, progress and log, and what it knows and has read of each target."""

from collections.abc import Callable, Mapping, Sequence

from qubitune.ledger.store import Append, Ledger
from qubitune.ledger.streams import at_end
from qubitune.ledger.values import ValueStore, until_recorded
from qubitune.model.record import Record
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading, WatchMemory
from qubitune.model.watch.order import WatchOrder, WatchProgress


class WatchStore:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._values = ledger, ValueStore(ledger, hardware_id)
        self._orders, self._progress = f"watch_order/{hardware_id}", f"watch/{hardware_id}"
        self._log = f"watch_log/{hardware_id}"
        self._memories = f"watch_memory/{hardware_id}/"
        self._readings = f"watch_readings/{hardware_id}/"
        self._last_order: tuple[int, WatchOrder | None] = 0, None

    def order(self) -> WatchOrder | None:
        """The latest, which may have ended."""
        length, record = self._ledger.last(self._orders)
        if record and length != self._last_order[0]:
            self._last_order = length, WatchOrder.model_validate_json(record)
        return self._last_order[1]

    def orders(self, start: int = 0, limit: int | None = None) -> list[WatchOrder]:
        """Each as it stood after each change."""
        records = self._ledger.read(self._orders, start, limit)
        return list(map(WatchOrder.model_validate_json, records))

    def change_order(
        self, change: Callable[[WatchOrder | None], tuple[WatchOrder, Sequence[WatchEvent]]]
    ) -> WatchOrder:
        """Any process may. `change` is called again if another came between."""

        def attempt() -> WatchOrder:
            order, events = change(self.order())
            written = {self._orders: Append(self._last_order[0], [order.model_dump_json()])}
            self._ledger.append(written | self._appends({self._log: events}))
            return order

        return until_recorded(attempt)

    def progress(self) -> WatchProgress:
        return WatchProgress.model_validate_json(self._ledger.last(self._progress)[1] or "{}")

    def memory(self, target: str) -> WatchMemory:
        record = self._ledger.last(self._memories + target)[1]
        return WatchMemory.model_validate_json(record or "{}")

    def targets_read(self) -> list[str]:
        return [each.removeprefix(self._readings) for each in self._ledger.streams(self._readings)]

    def count_readings(self, target: str) -> int:
        return self._ledger.last(self._readings + target)[0]

    def readings(self, target: str, start: int = 0, limit: int | None = None) -> list[Reading]:
        records = self._ledger.read(self._readings + target, start, limit)
        return list(map(Reading.model_validate_json, records))

    def count_events(self) -> int:
        return self._ledger.last(self._log)[0]

    def events(self, start: int = 0, limit: int | None = None) -> list[WatchEvent]:
        return list(map(WatchEvent.model_validate_json, self._ledger.read(self._log, start, limit)))

    def note_session(self, watch_id: str, session_id: str) -> None:
        self._ledger.append(
            at_end(self._ledger, f"watch_sessions/{watch_id}", _Session(session_id=session_id))
        )

    def session_ids(self, watch_id: str) -> list[str]:
        records = self._ledger.read(f"watch_sessions/{watch_id}")
        return [_Session.model_validate_json(each).session_id for each in records]

    def all_session_ids(self) -> set[str]:
        """Of every watch in the ledger."""
        streams = self._ledger.streams("watch_sessions/")
        return {each for stream in streams for each in self.session_ids(stream.partition("/")[2])}

    def record(
        self,
        progress: WatchProgress | None = None,
        memories: Mapping[str, WatchMemory] | None = None,
        readings: Mapping[str, Sequence[Reading]] | None = None,
        events: Sequence[WatchEvent] = (),
    ) -> None:
        """All of it or none."""
        records: dict[str, Sequence[Record]] = {self._log: events}
        records[self._progress] = [progress] if progress else []
        records |= {self._memories + t: [each] for t, each in (memories or {}).items()}
        records |= {self._readings + t: each for t, each in (readings or {}).items()}
        until_recorded(lambda: self._ledger.append(self._appends(records)))

    def out_of_spec(self) -> dict[str, str]:
        """By target, the reasons that concern values which are still the stored ones."""
        found = {}
        for stream in self._ledger.streams(self._memories):
            memory = self.memory(target := stream.removeprefix(self._memories))
            values = self._values.current(target).values if memory.out_of_spec else {}
            if standing := memory.standing(values):
                found[target] = "; ".join(standing.values())
        return found

    def _appends(self, records: Mapping[str, Sequence[Record]]) -> dict[str, Append]:
        return {
            stream: Append(
                self._ledger.last(stream)[0],
                [each.model_dump_json(exclude_defaults=True) for each in own],
            )
            for stream, own in records.items()
            if own
        }


class _Session(Record):
    session_id: str
