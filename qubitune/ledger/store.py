"""The ledger's one primitive: named streams of JSON records that only ever grow.

Failure contract: when `append` returns, every record is durable. When it raises
`LengthConflictError`, nothing was written. When it raises `UnavailableError`, either all of the
records were written or none.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from qubitune.model.errors import BadInputError, ConflictError, UnavailableError

FORMAT_VERSION = 2
"""Whoever opens an older ledger to write stamps it, as an older release could not read the rest."""


class Append(NamedTuple):
    expected_length: int
    records: Sequence[str]


class LengthConflictError(ConflictError):
    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self.stream = stream

    def __str__(self) -> str:
        return f"another writer has appended to {self.stream}"


class UntrustedStoreError(UnavailableError):
    """The store answers, but could lose records or has lost some. Nothing is written to it."""


def check_format(name: object, version: int) -> None:
    if version > FORMAT_VERSION:
        raise BadInputError(
            f"{name} has format {version}, and this qubitune reads up to {FORMAT_VERSION}; "
            "upgrade qubitune"
        )


class Ledger(Protocol):
    def append(self, writes: Mapping[str, Append]) -> None:
        """Appends to all of the streams at once, if each has its expected length."""

    def read(self, stream: str, start: int = 0, limit: int | None = None) -> list[str]: ...

    def last(self, stream: str) -> tuple[int, str | None]:
        """The stream's length and its last record."""

    def streams(self, prefix: str) -> list[str]: ...

    def lengths(self) -> dict[str, int]:
        """Of every stream, at one instant."""

    def close(self) -> None: ...
