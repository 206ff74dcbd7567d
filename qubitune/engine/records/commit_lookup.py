"""Reading commits back from the ledger, and whether their values still stand."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.journal import load_session
from qubitune.gates.state.session import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.streams import campaign_entries
from qubitune.ledger.values import ValueStore
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.chip import target_phrase
from qubitune.model.errors import ConflictError, NotFoundError
from qubitune.model.statuses import CommitStatus
from qubitune.model.values.stored import Calibration, Mark


class ValuesInForce(NamedTuple):
    values: dict[str, dict[str, float]]
    """By target and parameter, those that are still the stored ones."""
    outdated: tuple[str, ...]
    stored: Mapping[str, Calibration]


def session_of(record_id: str) -> str:
    """The id of a commit or an action starts with its session's."""
    return record_id.partition(".")[0]


def commits_of(ledger: Ledger, hardware_id: str, ids: Sequence[str]) -> dict[str, str]:
    """The qubit of each commit, for the ids of commits, campaigns and sessions."""
    reader = SessionReader(ledger, hardware_id)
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
    reader = SessionReader(ledger, hardware_id)
    written: dict[str, dict[str, set[float]]] = {}
    for commit_id in commit_ids:
        target, numbers = reader.written_by(commit_id)
        for name, value in numbers.items():
            written.setdefault(target, {}).setdefault(name, set()).add(value)
    values: dict[str, dict[str, float]] = {}
    outdated, present = [], ValueStore(ledger, hardware_id).of(written)
    for target, calibration in present.items():
        for name, committed in written[target].items():
            stored, what = calibration.values.get(name), f"{name} of {target_phrase(target)}"
            if stored is None or stored.value not in committed:
                outdated.append(f"{what} has been superseded")
            elif stored.suspect:
                outdated.append(f"{what} is suspect: it {stored.doubt}")
            else:
                values.setdefault(target, {})[name] = stored.value
    return ValuesInForce(values, tuple(outdated), present)


class SessionReader:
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
        if found := ValueStore(self._ledger, self._hardware_id).by_hand(commit_id):
            return found[0], {name: each.value for name, each in found[1].changed.items()}
        commit = self.session(session_of(commit_id), commit_id).commits.get(commit_id)
        if commit is None:
            raise NotFoundError(f"{self._hardware_id} has no commit {commit_id}")
        if commit.status is not CommitStatus.COMMITTED:
            raise ConflictError(f"{commit_id} was not committed: {commit.reason}")
        return commit.qid, {each.parameter_name: each.value for each in commit.candidates}

    def objections(self, action_id: str | None) -> Iterator[Mark]:
        """What people and evaluators have said against a result, stored or not."""
        if action_id is None:
            return
        if verdict := VerdictLog(self._ledger, self._hardware_id).rejection(action_id):
            yield verdict.mark
        if veto := self.session(session_of(action_id), action_id).action(action_id).veto:
            yield Mark.of_veto(veto, now())
