"""Where a lab's records are kept."""

from pathlib import Path

from qubitune.ledger.sqlite import SqliteLedger
from qubitune.ledger.store import Ledger
from qubitune.model.errors import BadInputError
from qubitune.model.record import Record

DEFAULT_STATE_DIRECTORY = Path(".qubitune")


class Storage(Record):
    directory: Path

    @classmethod
    def at(cls, directory: Path | str) -> "Storage":
        return cls(directory=Path(directory).expanduser().absolute())

    @property
    def raw_data(self) -> Path:
        return self.directory / "raw"

    def open(self) -> Ledger:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"{self.directory} cannot be the state directory: {error.strerror}"
            raise BadInputError(message) from None
        return SqliteLedger(self.directory / "ledger.sqlite")

    def open_to_read(self) -> Ledger:
        """Creates nothing: a ledger that does not exist yet reads as an empty one."""
        path = self.directory / "ledger.sqlite"
        return SqliteLedger(path if path.exists() else ":memory:")
