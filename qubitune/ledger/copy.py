"""Copying a ledger with its raw data: to another store, or as a backup."""

from contextlib import closing
from typing import NamedTuple

from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import UNFINISHED_COPY, Storage
from qubitune.ledger.store import Append, Ledger
from qubitune.model.errors import BadInputError

_RECORDS_PER_APPEND = 2000


class Copied(NamedTuple):
    records: int
    raw_files: int


def copy_storage(source: Storage, destination: Storage) -> Copied:
    """Copies the source as it stood at one instant, so it may be in use.

    The destination must be empty or an earlier copy, which is then brought up to date.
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
            marker.touch()
            # Files go first, so that no record ever cites one that is missing.
            raw_files = RawStore(source.raw_data).copy_to(RawStore(destination.raw_data))
            records = _copy_records(origin, copy, lengths, present)
            marker.unlink()
    return Copied(records, raw_files)


def _copy_records(
    origin: Ledger, copy: Ledger, lengths: dict[str, int], present: dict[str, int]
) -> int:
    batch: dict[str, Append] = {}
    copied = batched = 0
    for stream, length in lengths.items():
        for start in range(present.get(stream, 0), length, _RECORDS_PER_APPEND):
            records = origin.read(stream, start, min(_RECORDS_PER_APPEND, length - start))
            batch[stream] = Append(start, records)
            batched += len(records)
            if batched >= _RECORDS_PER_APPEND:
                copy.append(batch)
                batch, copied, batched = {}, copied + batched, 0
    copy.append(batch)
    return copied + batched
