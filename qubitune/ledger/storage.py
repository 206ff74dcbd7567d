"""Where a lab's records are kept. A state directory remembers, so it is said only once."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import Field

from qubitune.ledger.databases.redis_mark import RedisMark, Witness
from qubitune.ledger.databases.sqlite import SqliteLedger, is_read_only
from qubitune.ledger.out_of_git import EVERYTHING, keep_out_of_git, write_secret
from qubitune.ledger.store import Ledger, UntrustedStoreError
from qubitune.ledger.streams import SESSIONS
from qubitune.model.errors import BadInputError
from qubitune.model.record import Record

DEFAULT_STATE_DIRECTORY = Path(".qubitune")
UNFINISHED_COPY = "unfinished-copy"
_SETTINGS, _SQLITE = "storage.json", "ledger.sqlite"
# Any one file shows that raw data and ledger belong together; a few may be missing.
_JOBS_COMPARED = 20


class Storage(Record):
    directory: Path
    redis_url: str | None = Field(default=None, repr=False)
    raw_data_url: str | None = None
    copying: bool = Field(default=False, exclude=True)
    """It is being copied to, which may put back records that it has lost."""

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
        storage = cls(directory=path, redis_url=redis_url, raw_data_url=raw_data_url)
        is_used = (path / _SETTINGS).is_file() and not (path / UNFINISHED_COPY).exists()
        if is_used and (redis_url, raw_data_url) != (known.redis_url, known.raw_data_url):
            storage._require_same_records(known)
        return storage.model_copy(update={"copying": copying})

    def _require_same_records(self, known: "Storage") -> None:
        from qubitune.ledger.raw import RawStore, cited_in

        with _as_bad_input(), closing(self.open_to_read()) as ledger:
            is_empty = not ledger.streams("")
            jobs = ledger.streams("job/")[:_JOBS_COMPARED]
            cited = [digest for job in jobs for digest in cited_in(ledger.last(job)[1] or "")]
        if self.redis_url != known.redis_url and is_empty:
            fault = "that --store is empty"
        elif cited and not any(map(RawStore(self.raw_data).holds, cited)):
            fault = f"{self.raw_data} lacks the raw data of that ledger"
        else:
            return
        raise BadInputError(
            f"{self.directory} keeps its records elsewhere, and {fault}; leave out --store and "
            "--raw-data, move the records with `qubitune copy`, or choose another --state"
        )

    @property
    def raw_data(self) -> str:
        return self.raw_data_url or str(self.directory / "raw")

    def create(self) -> None:
        """Makes the directory and the ledger, and remembers where the records are."""
        self._make_directory()
        with _as_bad_input(), closing(self.open()):
            keep_out_of_git(self.directory)
            if not (self.copying or self._mark.read()):
                self.renew_mark()
            if self.redis_url or self.raw_data_url:
                write_secret(self.directory / _SETTINGS, self.model_dump_json())

    def renew_mark(self) -> None:
        """Takes what its Redis holds now for what it must go on holding."""
        if self.redis_url:
            with closing(self.open_to_read()) as ledger:
                length, record = ledger.last(SESSIONS)
            self._mark.clear()
            if record:
                self._mark.note(Witness.of(SESSIONS, length - 1, record))

    @property
    def read_only(self) -> bool:
        return is_read_only(self.directory / _SQLITE)

    def open(self) -> Ledger:
        if self.redis_url:
            return self._redis(self.redis_url, writable=True)
        self._make_directory()
        return SqliteLedger(self.directory / _SQLITE)

    def open_to_read(self) -> Ledger:
        """Creates nothing: a ledger that does not exist yet reads as an empty one."""
        if self.redis_url:
            return self._redis(self.redis_url, writable=False)
        return SqliteLedger(self.directory / _SQLITE, writable=False)

    @property
    def _mark(self) -> RedisMark:
        return RedisMark(self.directory)

    def _redis(self, url: str, writable: bool) -> Ledger:
        from qubitune.ledger.databases.redis import (
            RedisLedger,
        )  # Slow to import, and most labs have no Redis.

        return RedisLedger(url, None if self.copying else self._mark, writable)

    def _make_directory(self) -> None:
        try:
            if not self.directory.is_dir():
                self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self.directory / ".gitignore").write_text(EVERYTHING)
        except OSError as error:
            message = f"{self.directory} cannot be the state directory: {error.strerror}"
            raise BadInputError(message) from None
        if self.read_only:
            raise BadInputError(
                f"{self.directory} is read-only; to change its records, first restore them with "
                "`qubitune copy --to`"
            )


@contextmanager
def _as_bad_input() -> Iterator[None]:
    """Before any work has begun, waiting for the store to be mended is of no use."""
    try:
        yield
    except UntrustedStoreError as error:
        raise BadInputError(str(error)) from None
