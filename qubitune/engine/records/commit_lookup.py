"""Reading commits back from the ledger, and whether their values still stand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from qubitune.engine.records.journal import load_session
from qubitune.gates.state import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import campaign_entries
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.errors import ConflictError, NotFoundError
from qubitune.model.statuses import CommitStatus
from qubitune.model.stored import StoredValue
from qubitune.model.task_spec import RunValue


class ValuesInForce(NamedTuple):
    values: dict[str, dict[str, float]]
    """By target and parameter, those that are still the stored ones."""
    outdated: tuple[str, ...]
    frequencies_ghz: dict[str, float]
    """By target, the calibrated frequency that is stored, whichever commit wrote it."""
    measured_with: Mapping[tuple[str, str], Mapping[str, RunValue]]
    """By target and parameter, the inputs and run parameters of its measurement."""


def session_of(record_id: str) -> str:
    """The id of a commit or an action starts with its session's."""
    return record_id.partition(".")[0]


def commits_of(ledger: Ledger, hardware_id: str, ids: Sequence[str]) -> dict[str, str]:
    """The qubit of each commit, for the ids of commits, campaigns and sessions."""
    reader = _Reader(ledger, hardware_id)
    sessions = {entry.campaign_id: entry.session_id for entry in campaign_entries(ledger)}
    commit_ids = []
    for each in ids:
        if each in sessions:
            runs = reader.session(sessions[each], each).campaign(each).runs.values()
            commit_ids += [found for own in runs for run in own for found in run.commit_ids]
        elif each.startswith("s-") and each == session_of(each):
            commits = reader.session(each, each).commits.values()
            commit_ids += [c.commit_id for c in commits if c.status is CommitStatus.COMMITTED]
        else:
            commit_ids.append(each)
    return {commit_id: reader.written_by(commit_id)[0] for commit_id in commit_ids}


def commits_in_force(ledger: Ledger, hardware_id: str) -> dict[str, str]:
    """The qubit of each commit that wrote a value which is still stored."""
    store = ValueStore(ledger, hardware_id)
    return {
        commit_id: target
        for target, calibration in store.of(store.targets()).items()
        for revision in sorted({each.revision for each in calibration.values.values()})
        if (commit_id := store.at(target, revision).commit_id)
    }


def values_in_force(ledger: Ledger, hardware_id: str, commit_ids: Sequence[str]) -> ValuesInForce:
    """A value that another of these commits has superseded is not outdated, only left out."""
    reader = _Reader(ledger, hardware_id)
    written: dict[str, dict[str, set[float]]] = {}
    for commit_id in commit_ids:
        target, numbers = reader.written_by(commit_id)
        for name, value in numbers.items():
            written.setdefault(target, {}).setdefault(name, set()).add(value)
    values: dict[str, dict[str, float]] = {}
    outdated, frequencies_ghz, measured_with = [], {}, {}
    for target, calibration in ValueStore(ledger, hardware_id).of(written).items():
        if (frequency := calibration.values.get("qubit_frequency")) and frequency.calibrated_at:
            frequencies_ghz[target] = frequency.value
        for name, committed in written[target].items():
            stored, what = calibration.values.get(name), f"{name} of qubit {target}"
            if stored is None or stored.value not in committed:
                outdated.append(f"{what} has been superseded")
            elif verdict := VerdictLog(ledger, hardware_id).rejection(stored.action_id):
                outdated.append(f"{what} was rejected by {verdict}")
            elif stored.suspect:
                outdated.append(f"{what} is suspect, after a failed plan or a cooldown")
            elif stored.action_id and reader.is_vetoed(stored.action_id):
                outdated.append(f"{what} has been vetoed")
            else:
                values.setdefault(target, {})[name] = stored.value
                measured_with[target, name] = reader.settings_of(stored) or calibration.numbers
    return ValuesInForce(values, tuple(outdated), frequencies_ghz, measured_with)


class _Reader:
    """Loads each session once."""

    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._hardware_id = ledger, hardware_id
        self._sessions: dict[str, SessionState] = {}

    def session(self, session_id: str, asked_for: str) -> SessionState:
        if session_id not in self._sessions:
            with suppress(NotFoundError):
                self._sessions[session_id] = load_session(self._ledger, session_id)[0]
        state = self._sessions.get(session_id)
        if state is None or state.terms.hardware_id != self._hardware_id:
            raise NotFoundError(f"{self._hardware_id} has no record {asked_for}")
        return state

    def written_by(self, commit_id: str) -> tuple[str, dict[str, float]]:
        """The commit's qubit and values."""
        if revert := ValueStore(self._ledger, self._hardware_id).revert(commit_id):
            return revert[0], {name: each.value for name, each in revert[1].changed.items()}
        commit = self.session(session_of(commit_id), commit_id).commits.get(commit_id)
        if commit is None:
            raise NotFoundError(f"{self._hardware_id} has no commit {commit_id}")
        if commit.status is not CommitStatus.COMMITTED:
            raise ConflictError(f"{commit_id} was not committed: {commit.reason}")
        return commit.qid, {each.parameter_name: each.value for each in commit.candidates}

    def settings_of(self, stored: StoredValue) -> dict[str, RunValue] | None:
        """None for a value that no action measured."""
        if not (action_id := stored.action_id):
            return None
        execution = self.session(session_of(action_id), action_id).action(action_id).execution
        return {**execution.inputs, **execution.run_parameters} if execution else None

    def is_vetoed(self, action_id: str) -> bool:
        return self.session(session_of(action_id), action_id).action(action_id).veto is not None
