"""When each change to a twin's stored values took effect, on its device's clock."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from qubitune.engine.measuring.job_log import read_memory
from qubitune.engine.records.journal import load_session
from qubitune.gates.state.session import SessionState
from qubitune.hardware.backend import History
from qubitune.hardware.twin.backend import JUMPS_AFTER_JOBS
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.statuses import CommitStatus
from qubitune.model.values.stored import Calibration

_PAGE = 200


class Measurement(NamedTuple):
    """The last job behind a committed value."""

    parameter_name: str
    history_index: int
    drift_s: float


class Change(NamedTuple):
    clock_s: float
    calibration: Calibration
    measurements: tuple[Measurement, ...]
    """Empty unless one of the given sessions committed it."""


class ValueTimelines:
    """Holds one session, or one page of a target's history, at a time."""

    def __init__(
        self,
        ledger: Ledger,
        hardware_id: str,
        revisions: Mapping[str, int],
        session_ids: Sequence[str],
    ) -> None:
        self._ledger, self._values = ledger, ValueStore(ledger, hardware_id)
        self._revisions = revisions
        self.history = cache(lambda target: read_memory(ledger, hardware_id, target)[1].history)
        self._commits: dict[str, tuple[float, tuple[Measurement, ...]]] = {}
        self._landmarks: list[tuple[datetime, float]] = []
        self._jumped_s: dict[str, float] = {}
        self._clocks_s: dict[str, list[float]] = {}
        for session_id in dict.fromkeys(session_ids):
            self._read(load_session(ledger, session_id)[0], is_given=True)

    def changes(self, target: str) -> Iterator[Change]:
        """First the values that it started with."""
        revision = self._first_revision(target)
        clocks_s = [-math.inf]
        yield Change(clocks_s[0], self._revision(target, revision), ())
        while page := self._values.history(target, revision, _PAGE):
            revision += len(page)
            for calibration in page:
                clock_s, measurements = self._timing(calibration)
                clocks_s.append(max(clock_s, clocks_s[-1]))
                yield Change(clocks_s[-1], calibration, measurements)
        self._clocks_s[target] = clocks_s

    def at(self, target: str, clock_s: float) -> Calibration:
        if target not in self._clocks_s:
            self._clocks_s[target] = [change.clock_s for change in self.changes(target)]
        since = bisect_right(self._clocks_s[target], clock_s) - 1
        return self._revision(target, self._first_revision(target) + since)

    def jumped_s(self, qubit: str) -> float:
        """When its `frequency_jump` fault struck: infinitely early if before these sessions."""
        history = self.history(qubit)
        has_struck = history.get("jobs", 0) > _last_job_before_jump(history)
        return self._jumped_s.get(qubit, -math.inf if has_struck else math.inf)

    def _first_revision(self, target: str) -> int:
        return self._revisions.get(target, self._values.revision(target))

    def _revision(self, target: str, revision: int) -> Calibration:
        return self._values.at(target, revision) if revision else Calibration()

    def _timing(self, calibration: Calibration) -> tuple[float, tuple[Measurement, ...]]:
        if calibration.cause == "commit" and calibration.commit_id not in self._commits:
            for session_id in {value.session_id for value in calibration.changed.values()}:
                if session_id:
                    self._read(load_session(self._ledger, session_id)[0], is_given=False)
        if timing := self._commits.get(calibration.commit_id or ""):
            return timing
        # No job stands behind a change by hand, so it counts from the commit before it.
        before = bisect_right(self._landmarks, (calibration.at, math.inf)) if calibration.at else 0
        return (self._landmarks[before - 1][1] if before else -math.inf), ()

    def _read(self, state: SessionState, is_given: bool) -> None:
        for commit in state.commits.values():
            if commit.status is not CommitStatus.COMMITTED or commit.commit_id in self._commits:
                continue
            actions = {c.parameter_name: state.actions[c.action_id] for c in commit.candidates}
            ends_s = (job.end_s or 0.0 for action in actions.values() for job in action.jobs)
            end_s = max(ends_s, default=-math.inf)
            measurements = tuple(
                Measurement(name, action.last_history_index, action.last_drift_s)
                for name, action in actions.items()
            )
            self._commits[commit.commit_id] = end_s, measurements if is_given else ()
            self._landmarks.append((commit.created_at, end_s))
        self._landmarks.sort()
        for job in (job for action in state.actions.values() for job in action.own_jobs):
            if job.history_index == _last_job_before_jump(self.history(job.target)) + 1:
                self._jumped_s.setdefault(job.target, job.start_s)


def _last_job_before_jump(history: History) -> float:
    return history.get(JUMPS_AFTER_JOBS, math.inf)
