"""Verdicts on a state directory, from Python. It starts nothing, and may run beside a server."""

import getpass
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.api.python.arguments import checked
from qubitune.api.python.records import Records
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.results import session_behind
from qubitune.engine.records.reviews import agreement_report, reviews_in, reviews_of_chip
from qubitune.engine.records.verdicts import record_verdict, subject_of
from qubitune.gates.state.session import SessionState
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import campaign_entries
from qubitune.model.chip import Selection
from qubitune.model.errors import BadInputError, NotFoundError
from qubitune.model.grant import Caller, Role
from qubitune.model.knowledge import Tasks
from qubitune.model.session.verdict import AgreementReport, Review, Verdict, VerdictRequest

if TYPE_CHECKING:
    from qubitune.api.setup.chip_file import ChipSource


class Verdicts:
    """An id is an evaluation's, or a result's or its action's for the task's own diagnosis."""

    def __init__(
        self,
        chip: "ChipSource | None" = None,
        *,
        state: str | Path = DEFAULT_STATE_DIRECTORY,
        seed: int | None = None,
        task_folders: Sequence[str | Path] = (),
    ) -> None:
        self._records = Records(chip, state=state, seed=seed)
        self._storage, self._task_folders = self._records.storage, task_folders

    def agree(self, record_id: str, note: str = "") -> Verdict:
        return self._record(record_id, None, note)

    def correct(self, record_id: str, status: str, note: str = "") -> Verdict:
        """Any status but SUCCESS rejects the result for good."""
        return self._record(record_id, status, note)

    def review(self, record_id: str) -> Review:
        with closing(self._storage.open_to_read()) as ledger:
            state = self._session(ledger, record_id)
            return reviews_in(ledger, [state], subject_of(state, record_id)[0].action_id)[0]

    def reviews(
        self, targets: Selection | None = None, campaign_id: str | None = None
    ) -> list[Review]:
        """Oldest first."""
        hardware_id = self._records.chip.hardware_id
        chosen = set() if targets is None else set(self._records.covered(targets))
        with closing(self._storage.open_to_read()) as ledger:
            found = reviews_of_chip(ledger, hardware_id, campaign_id)
        return [each for each in found if targets is None or each.qid in chosen]

    def figure(self, record_id: str) -> bytes:
        """The result's data and fit, as a PNG."""
        from qubitune.api.figures.results import figure_of
        from qubitune.ledger.raw import RawStore

        with closing(self._storage.open_to_read()) as ledger:
            state = self._session(ledger, record_id)
        raw = RawStore(self._storage.raw_data)
        return figure_of(raw, subject_of(state, record_id)[0], state.terms.simulated).png()

    def report(self, campaign_id: str | None = None) -> AgreementReport:
        hardware_id, _, simulated = self._records.chip
        with closing(self._storage.open_to_read()) as ledger:
            return agreement_report(ledger, hardware_id, simulated, campaign_id)

    def _record(self, record_id: str, status: str | None, note: str) -> Verdict:
        request = checked(VerdictRequest, agrees=status is None, status=status, note=note)
        with closing(self._storage.open_to_read()) as ledger:
            state = self._session(ledger, record_id)
        caller = Caller(name=getpass.getuser(), role=Role.OPERATOR)
        with closing(self._storage.open()) as ledger:
            return record_verdict(
                ledger, state, record_id, request, caller, lambda: self._tasks(ledger, state)
            )

    def _session(self, ledger: Ledger, record_id: str) -> SessionState:
        try:
            state = load_session(ledger, session_behind(ledger, record_id))[0]
            subject_of(state, record_id)
        except NotFoundError:
            raise BadInputError(
                f"{self._storage.directory} has no evaluation or result '{record_id}'; "
                "`qubitune evaluations` lists them"
            ) from None
        return state

    def _tasks(self, ledger: Ledger, state: SessionState) -> Tasks:
        """From the folders that the session ran with, unless others were named."""
        from qubitune.tasks.catalog import load_catalog

        session_id = state.terms.session_id
        used = [e.task_folders for e in campaign_entries(ledger) if e.session_id == session_id]
        return load_catalog(self._task_folders or next(iter(used), ())).infos
