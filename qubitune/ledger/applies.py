"""Applies: a stream for each, whose last record is how it stands, and lists that find them."""

from contextlib import suppress

from qubitune.ledger.store import Append, Ledger, LengthConflictError
from qubitune.ledger.streams import at_end
from qubitune.model.apply import Apply
from qubitune.model.record import Record


class _Entry(Record):
    apply_id: str


class ApplyLog:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, apply_id: str) -> Apply | None:
        _, record = self._ledger.last(f"apply/{apply_id}")
        return Apply.model_validate_json(record) if record else None

    def ids_of_commit(self, commit_id: str) -> list[str]:
        """Oldest first."""
        return self._ids(f"commit-applies/{commit_id}")

    def ids_of_chip(self, hardware_id: str) -> list[str]:
        """Oldest first."""
        return self._ids(f"chip-applies/{hardware_id}")

    def add(self, apply: Apply) -> None:
        """Raises `LengthConflictError` if the id is taken."""
        own, entry = f"apply/{apply.apply_id}", _Entry(apply_id=apply.apply_id)
        lists = [f"commit-applies/{commit_id}" for commit_id in apply.request.commit_ids]
        while True:
            writes = {own: Append(0, [apply.model_dump_json()])}
            for stream in (*lists, f"chip-applies/{apply.hardware_id}"):
                writes |= at_end(self._ledger, stream, entry)
            try:
                return self._ledger.append(writes)
            except LengthConflictError:
                if self.get(apply.apply_id):
                    raise

    def update(self, apply: Apply) -> None:
        """Leaves alone an apply that has ended, or that another state directory recorded."""
        stream = f"apply/{apply.apply_id}"
        while True:
            length, record = self._ledger.last(stream)
            if not record or not Apply.model_validate_json(record).status.in_flight:
                return None
            with suppress(LengthConflictError):
                return self._ledger.append({stream: Append(length, [apply.model_dump_json()])})

    def _ids(self, stream: str) -> list[str]:
        return [_Entry.model_validate_json(record).apply_id for record in self._ledger.read(stream)]
