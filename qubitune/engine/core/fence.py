"""A part's own stream. Each of its writes extends it, so a replaced part can write nothing."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from qubitune.engine.core.runtime import PartLostError, SupersededError, own_incarnation
from qubitune.ledger.store import Append, Ledger, LengthConflictError

# Staged records that no reply is waiting for are written after this long.
_LONGEST_STAGING_S = 0.005


class Fence:
    def __init__(self, ledger: Ledger, stream: str, length: int) -> None:
        self._ledger, self._stream, self.length = ledger, stream, length
        self._staged: dict[str, Append] = {}
        self._timer: asyncio.TimerHandle | None = None
        self.incarnation = own_incarnation()

    def stage(self, records: Sequence[str], also: Mapping[str, Append] | None = None) -> None:
        """Joins the next append, which comes before any reply leaves the part.

        So many records share one durable write. Nobody else may be writing the other streams.
        """
        self.incarnation.check()
        self._staged = self._with(records, also)
        self.length += len(records)
        self.incarnation.unwritten = self.flush
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_STAGING_S, self._timed_out)

    def append(self, records: Sequence[str], also: Mapping[str, Append] | None = None) -> None:
        """Writes now. A conflict on one of the other streams is raised, with nothing written."""
        with self.incarnation.fatal_if_unsure():
            try:
                self._ledger.append(self._with(records, also))
            except LengthConflictError as conflict:
                if conflict.stream != self._stream and conflict.stream in (also or {}):
                    raise
                raise SupersededError(f"another process has taken over {self._stream}") from None
        self.length += len(records)
        self._staged, self.incarnation.unwritten = {}, None
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def flush(self) -> None:
        if self._staged:
            self.append(())

    def _timed_out(self) -> None:
        with suppress(PartLostError):
            self.flush()

    def _with(self, records: Sequence[str], also: Mapping[str, Append] | None) -> dict[str, Append]:
        writes = dict(self._staged)
        for stream, write in {self._stream: Append(self.length, records), **(also or {})}.items():
            earlier = writes.get(stream)
            writes[stream] = (
                Append(earlier.expected_length, [*earlier.records, *write.records])
                if earlier
                else write
            )
        return writes
