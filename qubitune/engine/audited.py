"""Reading commits back from the ledger, and whether their values still stand."""

from collections.abc import Sequence
from typing import NamedTuple

from qubitune.engine.journal import load_session
from qubitune.gates.state import SessionState
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.errors import ConflictError, NotFoundError
from qubitune.model.statuses import CommitStatus


class Standing(NamedTuple):
    values: dict[str, dict[str, float]]
    """By target and parameter, those that are still the stored ones."""
    outdated: tuple[str, ...]


def session_of(record_id: str) -> str:
    """The id of a commit or an action starts with its session's."""
    return record_id.partition(".")[0]


def standing_values(ledger: Ledger, hardware_id: str, commit_ids: Sequence[str]) -> Standing:
    """A value that another of these commits has superseded is not outdated, only left out."""
    store, sessions = ValueStore(ledger, hardware_id), dict[str, SessionState]()

    def state_of(record_id: str) -> SessionState:
        if (session_id := session_of(record_id)) not in sessions:
            sessions[session_id] = load_session(ledger, session_id)[0]
        return sessions[session_id]

    def written_by(commit_id: str) -> tuple[str, dict[str, float]]:
        if revert := store.revert(commit_id):
            return revert[0], {name: each.value for name, each in revert[1].changed.items()}
        try:
            state = state_of(commit_id)
        except NotFoundError:
            raise NotFoundError(f"{hardware_id} has no commit {commit_id}") from None
        commit = state.commits.get(commit_id)
        if commit is None or state.charter.hardware_id != hardware_id:
            raise NotFoundError(f"{hardware_id} has no commit {commit_id}")
        if commit.status is not CommitStatus.COMMITTED:
            raise ConflictError(f"{commit_id} was not committed: {commit.reason}")
        return commit.qid, {each.parameter_name: each.value for each in commit.candidates}

    written: dict[str, dict[str, set[float]]] = {}
    for commit_id in commit_ids:
        target, numbers = written_by(commit_id)
        for name, value in numbers.items():
            written.setdefault(target, {}).setdefault(name, set()).add(value)
    values: dict[str, dict[str, float]] = {}
    outdated = []
    for target, calibration in store.of(written).items():
        for name, committed in written[target].items():
            stored, what = calibration.values.get(name), f"{name} of qubit {target}"
            if stored is None or stored.value not in committed:
                outdated.append(f"{what} has been superseded")
            elif stored.suspect:
                outdated.append(f"{what} is suspect, as the qubit has failed a plan since")
            elif stored.action_id and state_of(stored.action_id).action(stored.action_id).veto:
                outdated.append(f"{what} has been vetoed")
            else:
                values.setdefault(target, {})[name] = stored.value
    return Standing(values, tuple(outdated))
