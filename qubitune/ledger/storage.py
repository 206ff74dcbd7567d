"""Where a lab's records are kept. A state directory remembers, so it is said only once."""

import os
from contextlib import closing
from pathlib import Path

from pydantic import Field

from qubitune.ledger.sqlite import SqliteLedger
from qubitune.ledger.store import Ledger
from qubitune.model.errors import BadInputError
from qubitune.model.record import Record

DEFAULT_STATE_DIRECTORY = Path(".qubitune")
UNFINISHED_COPY = "unfinished-copy"
_SETTINGS, _SQLITE = "storage.json", "ledger.sqlite"


class Storage(Record):
    directory: Path
    redis_url: str | None = Field(default=None, repr=False)
    raw_data_url: str | None = None

    @classmethod
    def at(
        cls,
        directory: Path | str,
        store: str | None = None,
        raw_data: str | None = None,
        copying: bool = False,
    ) -> "Storage":
        """For a directory that is in use, `store` and `raw_data` can only give a new address."""
        path = Path(directory).expanduser().absolute()
        if (path / UNFINISHED_COPY).exists() and not copying:
            raise BadInputError(f"{path} is a copy that did not finish; run `qubitune copy` again")
        known = cls(directory=path)
        if (path / _SETTINGS).is_file():
            known = cls.model_validate_json((path / _SETTINGS).read_bytes())
        if store and not store.startswith(("redis://", "rediss://", "unix://")):
            raise BadInputError("the store must be a redis:// URL; leave it out to use SQLite")
        if raw_data and "://" not in raw_data:
            raw_data = str(Path(raw_data).expanduser().absolute())
        moved = (store and (path / _SQLITE).exists()) or (
            raw_data and not known.raw_data_url and (path / "raw").exists()
        )
        if moved:
            raise BadInputError(
                f"{path} keeps its records in itself; move them with `qubitune copy`, "
                "or choose another --state"
            )
        redis_url, raw_data_url = store or known.redis_url, raw_data or known.raw_data_url
        return cls(directory=path, redis_url=redis_url, raw_data_url=raw_data_url)

    @property
    def raw_data(self) -> str:
        return self.raw_data_url or str(self.directory / "raw")

    def create(self) -> None:
        """Makes the directory and the ledger, and remembers where the records are."""
        self._make_directory()
        with closing(self.open()):
            if self.redis_url or self.raw_data_url:
                draft = self.directory / f"{_SETTINGS}.{os.getpid()}"
                draft.touch(mode=0o600)
                draft.write_text(self.model_dump_json())
                draft.replace(self.directory / _SETTINGS)

    def open(self) -> Ledger:
        if self.redis_url:
            return _redis(self.redis_url, writable=True)
        self._make_directory()
        return SqliteLedger(self.directory / _SQLITE)

    def open_to_read(self) -> Ledger:
        """Creates nothing: a ledger that does not exist yet reads as an empty one."""
        if self.redis_url:
            return _redis(self.redis_url, writable=False)
        path = self.directory / _SQLITE
        return SqliteLedger(path if path.exists() else ":memory:")

    def _make_directory(self) -> None:
        try:
            if not self.directory.is_dir():
                self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                # It holds tokens, and is often made inside a lab's Git repository.
                (self.directory / ".gitignore").write_text("*\n")
        except OSError as error:
            message = f"{self.directory} cannot be the state directory: {error.strerror}"
            raise BadInputError(message) from None


def _redis(url: str, writable: bool) -> Ledger:
    from qubitune.ledger.redis import RedisLedger  # Slow to import, and most labs have no Redis.

    return RedisLedger(url, writable)
