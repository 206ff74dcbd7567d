"""A part's own stream. Each of its writes extends it, so a replaced part can write nothing."""

from collections.abc import Mapping, Sequence

from qubitune.engine.runtime import SupersededError, own_life
from qubitune.ledger.store import Append, Ledger, LengthConflictError


class Fence:
    def __init__(self, ledger: Ledger, stream: str, length: int) -> None:
        self._ledger, self._stream, self.length = ledger, stream, length
        self.life = own_life()

    def append(self, records: Sequence[str], also: Mapping[str, Append] | None = None) -> None:
        """A conflict on one of the other streams is raised as it is, with nothing written."""
        with self.life.at_stake():
            try:
                self._ledger.append({self._stream: Append(self.length, records), **(also or {})})
            except LengthConflictError as conflict:
                if conflict.stream != self._stream:
                    raise
                raise SupersededError(f"another process has taken over {self._stream}") from None
        self.length += len(records)
