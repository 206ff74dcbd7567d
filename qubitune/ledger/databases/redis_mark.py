"""A state directory's proof of what its Redis must hold, kept outside Redis.

A ledger only grows, so one that has lost its end lacks our last record, and another lab's lacks our
last session. A copy holds both, so the proof moves with it.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from qubitune.ledger.streams import SESSIONS

REDIS_MARK = "redis-mark"
# Each slot is overwritten in place, which costs an append far less than replacing a file.
_SLOT_BYTES = 1024


class Witness(NamedTuple):
    stream: str
    position: int
    sha256: str

    @classmethod
    def of(cls, stream: str, position: int, record: str) -> "Witness":
        return cls(stream, position, hashlib.sha256(record.encode()).hexdigest())


class RedisMark:
    """A missing or outdated mark only proves less, so its faults never stop a write."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / REDIS_MARK

    def read(self) -> list[Witness]:
        found = []
        with suppress(OSError), self._locked(os.O_RDONLY, fcntl.LOCK_SH) as descriptor:
            for slot in range(2):
                with suppress(ValueError, TypeError):
                    text = os.pread(descriptor, _SLOT_BYTES, slot * _SLOT_BYTES)
                    found.append(Witness(*json.loads(text)))
        return found

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def note(self, witness: Witness) -> None:
        text = json.dumps(witness).encode().ljust(_SLOT_BYTES)[:_SLOT_BYTES]
        with suppress(OSError), self._locked(os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX) as descriptor:
            os.pwrite(descriptor, text, _SLOT_BYTES * (witness.stream == SESSIONS))

    @contextmanager
    def _locked(self, flags: int, lock: int) -> Iterator[int]:
        descriptor = os.open(self._path, flags, 0o666)
        try:
            fcntl.flock(descriptor, lock)
            yield descriptor
        finally:
            os.close(descriptor)
