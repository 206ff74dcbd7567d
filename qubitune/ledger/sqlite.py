"""The ledger in one SQLite file, shared by the processes of one machine."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qubitune.ledger.store import FORMAT_VERSION, Append, LengthConflictError, check_format
from qubitune.model.errors import UnavailableError

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    stream TEXT NOT NULL, position INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (stream, position)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_LAST = "FROM records WHERE stream = ? ORDER BY position DESC LIMIT 1"


class SqliteLedger:
    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._one_thread = threading.RLock()
        with self._guarded():
            self._db = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, version)
            self._db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                self._db.executescript(_SCHEMA)

    def append(self, writes: Mapping[str, Append]) -> None:
        with self._guarded(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for stream, (expected, records) in writes.items():
                row = self._db.execute(f"SELECT position + 1 {_LAST}", (stream,)).fetchone()
                if (row[0] if row else 0) != expected:
                    raise LengthConflictError(stream)
                self._db.executemany(
                    "INSERT INTO records VALUES (?, ?, ?)",
                    [(stream, position, body) for position, body in enumerate(records, expected)],
                )

    def read(self, stream: str, start: int = 0, limit: int | None = None) -> list[str]:
        query = (
            "SELECT body FROM records WHERE stream = ? AND position >= ? ORDER BY position LIMIT ?"
        )
        with self._guarded():
            rows = self._db.execute(query, (stream, start, -1 if limit is None else limit))
            return [body for (body,) in rows]

    def last(self, stream: str) -> tuple[int, str | None]:
        with self._guarded():
            row = self._db.execute(f"SELECT position + 1, body {_LAST}", (stream,)).fetchone()
        return (row[0], row[1]) if row else (0, None)

    def streams(self, prefix: str) -> list[str]:
        query = "SELECT stream FROM records WHERE stream >= ? AND stream < ? AND position = 0"
        with self._guarded():
            rows = self._db.execute(f"{query} ORDER BY stream", (prefix, prefix + "\U0010ffff"))
            return [stream for (stream,) in rows]

    def lengths(self) -> dict[str, int]:
        with self._guarded():
            return dict(self._db.execute("SELECT stream, count(*) FROM records GROUP BY stream"))

    def close(self) -> None:
        with self._guarded():
            self._db.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._one_thread:
                yield
        except sqlite3.Error as error:
            raise UnavailableError(f"the ledger {self._path} failed: {error}") from error
