"""The results in a state directory. Nothing here touches an instrument."""

from collections.abc import Callable, Collection
from contextlib import closing
from typing import TYPE_CHECKING

from qubitune.api.results.result import Result, Results
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.results import (
    result_in,
    results_in,
    session_behind,
    sessions_measuring,
)
from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import Storage
from qubitune.ledger.streams import read_events
from qubitune.model.errors import BadInputError, NotFoundError
from qubitune.model.session.action import ResultRecord
from qubitune.model.session.events import SessionOpened

if TYPE_CHECKING:
    from qubitune.api.results.refitted import Refit
    from qubitune.engine.preflight.playable import ChipOnBackend


class StoredResults:
    def __init__(self, storage: Storage, on_backend: "Callable[[str], ChipOnBackend]") -> None:
        """`on_backend` gives the chip of a session, and is asked only for a refit."""
        self._storage, self._on_backend = storage, on_backend

    def one(self, result_id: str) -> Result:
        with closing(self._storage.open_to_read()) as ledger:
            try:
                state = load_session(ledger, session_behind(ledger, result_id))[0]
                return Result.of(result_in(ledger, state, result_id), self)
            except NotFoundError as error:
                raise BadInputError(f"{self._storage.directory} has {error}") from None

    def recent(
        self, hardware_id: str, targets: Collection[str], task: str | None, limit: int
    ) -> Results:
        found = Results()
        with closing(self._storage.open_to_read()) as ledger:
            for session_id in sessions_measuring(ledger, hardware_id, targets, task):
                if len(found) >= limit:
                    break
                state = load_session(ledger, session_id)[0]
                own = results_in(ledger, state, targets, task, limit - len(found))
                found += [Result.of(each, self) for each in own]
        return found

    def raw_file(self, result: ResultRecord, digest: str) -> bytes:
        return RawStore(self._storage.raw_data).content(digest)

    def refit(self, result: ResultRecord) -> "Refit":
        from qubitune.api.results.refitted import Refit
        from qubitune.engine.measuring.refit import refit

        with closing(self._storage.open_to_read()) as ledger:
            (opened,) = read_events(ledger, result.session_id, limit=1)
        assert isinstance(opened, SessionOpened)
        on_backend, raw = (
            self._on_backend(opened.charter.hardware_id),
            RawStore(self._storage.raw_data),
        )
        return Refit.of(result, *refit(result, opened.charter, on_backend, raw))
