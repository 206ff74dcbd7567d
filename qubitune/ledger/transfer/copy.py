"""Copying a ledger with its raw data: to another store, or as a backup."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from qubitune.ledger.raw import RawStore, cited_in
from qubitune.ledger.storage import UNFINISHED_COPY, Storage
from qubitune.ledger.store import Append, Ledger
from qubitune.model.errors import BadInputError

_RECORDS_PER_PAGE = 2000


class Copied(NamedTuple):
    records: int
    raw_files: int
    missing: list[str]
    """The raw-data files that a record cites, and the source lacks."""
    damaged: list[str]
    """Those of the source that do not match their hash."""
    lost: list[str]
    """Those of either kind that the copy does not have whole from before."""


class _Records(Sequence[str]):
    """Part of a stream, read a page at a time, so that one append may be larger than memory."""

    def __init__(self, ledger: Ledger, stream: str, start: int, end: int) -> None:
        self._ledger, self._stream, self._start, self._end = ledger, stream, start, end

    def __len__(self) -> int:
        return self._end - self._start

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __iter__(self) -> Iterator[str]:
        for start in range(self._start, self._end, _RECORDS_PER_PAGE):
            count = min(_RECORDS_PER_PAGE, self._end - start)
            yield from self._ledger.read(self._stream, start, count)


def copy_storage(source: Storage, destination: Storage) -> Copied:
    """Copies the source as it stood at one instant, so it may be in use.

    The destination must be empty or an earlier copy. That is brought up to date by one append, so
    it is whole whenever this fails.
    """
    with closing(source.open_to_read()) as origin:
        if not (lengths := origin.lengths()):
            raise BadInputError(f"{source.directory} holds no records; is --state right?")
        destination.create()
        with closing(destination.open()) as copy:
            present = copy.lengths()
            for stream, length in present.items():
                if origin.read(stream, length - 1, 1) != copy.read(stream, length - 1, 1):
                    raise BadInputError(
                        f"{destination.directory} holds other records; choose an empty destination"
                    )
            marker = destination.directory / UNFINISHED_COPY
            if not present:
                marker.touch()
            cited = {
                digest
                for stream, length in lengths.items()
                for record in _Records(origin, stream, 0, length)
                for digest in cited_in(record)
            }
            # Files go first, so that no record ever cites one that is missing.
            files = RawStore(source.raw_data).copy_to(RawStore(destination.raw_data), cited)
            news = {
                stream: Append(start, _Records(origin, stream, start, length))
                for stream, length in lengths.items()
                if (start := present.get(stream, 0)) < length
            }
            for batch in _in_batches(news) if marker.exists() else [news]:
                copy.append(batch)
            destination.renew_mark()
            marker.unlink(missing_ok=True)
    return Copied(sum(len(each.records) for each in news.values()), *files)


def _in_batches(writes: dict[str, Append]) -> Iterator[dict[str, Append]]:
    """Redis takes an append as one message, and a whole ledger would be too long for that."""
    batch: dict[str, Append] = {}
    batched = 0
    for stream, (start, records) in writes.items():
        unread = iter(records)
        while page := list(islice(unread, _RECORDS_PER_PAGE)):
            batch[stream] = Append(start, page)
            start, batched = start + len(page), batched + len(page)
            if batched >= _RECORDS_PER_PAGE:
                yield batch
                batch, batched = {}, 0
    yield batch
