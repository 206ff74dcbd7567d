"""The ledger in one SQLite file, shared by the processes of one machine."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qubitune.ledger.store import FORMAT_VERSION, Append, LengthConflictError, check_format
from qubitune.model.errors import UnavailableError

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    stream TEXT NOT NULL, position INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (stream, position)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_LAST = "FROM records WHERE stream = ? ORDER BY position DESC LIMIT 1"
# As the kernel names them. All that come through FUSE count too, such as sshfs.
_NETWORK_FILE_SYSTEMS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "webdav", "9p", "vboxsf", "virtiofs"}
    | {"ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "panfs", "wekafs", "fuse", "macfuse"}
)


class SqliteLedger:
    def __init__(self, path: Path, writable: bool = True) -> None:
        """Unless it is `writable`, a ledger that was never set up reads as an empty one."""
        self._path = path
        self._one_thread = threading.RLock()
        with self._guarded():
            self._db = _connect(path if writable or path.exists() else None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, version)
            if writable:
                self._set_up(version)
            elif version == 0:
                self._db.close()
                self._db = _connect(None)
                self._db.executescript(_SCHEMA)

    def _set_up(self, version: int) -> None:
        # With a rollback journal, FULL would not sync the removal that commits.
        self._db.execute("PRAGMA synchronous = EXTRA")
        if _is_on_network(self._path):
            # WAL needs memory that all users of the file share, which two machines cannot have.
            self._db.execute("PRAGMA journal_mode = DELETE")
        elif version == 0:  # Never later: the file's own server sees a local disk.
            self._db.execute("PRAGMA journal_mode = WAL")
        if version < FORMAT_VERSION:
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
                    ((stream, position, body) for position, body in enumerate(records, expected)),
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
        except (sqlite3.Error, OSError) as error:
            raise UnavailableError(f"the ledger {self._path} failed: {error}") from error


def is_read_only(path: Path) -> bool:
    return not all(os.access(each, os.W_OK) for each in (path, path.parent) if each.exists())


def _connect(path: Path | None) -> sqlite3.Connection:
    """None is an empty database in memory."""
    options = _read_only_options(path) if path and is_read_only(path) else ""
    uri = f"{path.absolute().as_uri()}?{options}" if path else ":memory:"
    database = sqlite3.connect(uri, 30, isolation_level=None, check_same_thread=False, uri=True)
    if "vfs" in options:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def _read_only_options(path: Path) -> str:
    """A reader of a WAL database wants two files beside it, which here it cannot make."""
    if Path(f"{path}-wal").exists():
        # Without the index, nobody has it open. Exclusive mode then keeps one in memory.
        return "mode=ro" if Path(f"{path}-shm").exists() else "mode=ro&vfs=unix-none"
    with path.open("rb") as file:
        uses_wal = file.read(19)[18:] == b"\x02"
    return "immutable=1" if uses_wal else "mode=ro"


def _is_on_network(path: Path) -> bool:
    import psutil  # Commands that only read need not wait for it.

    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((kinds[folder] for folder in path.resolve().parents if folder in kinds), "")
    return kind.partition(".")[0] in _NETWORK_FILE_SYSTEMS
