"""Finding a chip's measurements, across all of its sessions."""

import json
import re
from collections.abc import Collection, Iterator

from qubitune.engine.records.commit_lookup import session_of
from qubitune.engine.records.committed_values import objection_to
from qubitune.engine.records.watch_sessions import has_measured, is_routine_probe
from qubitune.gates.state.session import SessionState
from qubitune.ledger import streams
from qubitune.ledger.store import Ledger
from qubitune.ledger.verdicts import VerdictLog
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import NotFoundError
from qubitune.model.session.action import Action, ResultRecord
from qubitune.model.statuses import CommitStatus


def execution_entry(ledger: Ledger, execution_id: str) -> streams.ExecutionEntry | None:
    if parts := re.fullmatch(r"([0-9]{8})-0*([1-9][0-9]{0,11})", execution_id):
        for record in ledger.read(streams.executions_stream(parts[1]), int(parts[2]) - 1, 1):
            return streams.ExecutionEntry.model_validate_json(record)
    return None


def session_behind(ledger: Ledger, result_id: str) -> str:
    """A result is named by its task id, such as 20270102-049.q2, or by its action's id."""
    if entry := execution_entry(ledger, result_id.partition(".")[0]):
        return entry.session_id
    if ledger.read(streams.session_stream(session_of(result_id)), 0, 1):
        return session_of(result_id)
    raise NotFoundError(f"no result {result_id}; `qubitune results` lists them")


def result_in(ledger: Ledger, state: SessionState, result_id: str) -> ResultRecord:
    action = state.actions.get(state.action_ids_by_task_id.get(result_id, result_id))
    if action is None or action.execution is None:
        raise NotFoundError(f"no result {result_id}; `qubitune results` lists them")
    return _record(ledger, state, action)


def sessions_measuring(
    ledger: Ledger, hardware_id: str, targets: Collection[str], task: str | None
) -> Iterator[str]:
    """Newest first, those whose grant allowed it. The others need not be replayed."""
    of_watches = WatchStore(ledger, hardware_id).all_session_ids()
    for entry in map(streams.SessionEntry.model_validate_json, ledger.read(streams.SESSIONS)[::-1]):
        if entry.hardware_id != hardware_id:
            continue
        if entry.session_id in of_watches:  # Its grant allows nearly everything.
            if has_measured(ledger, entry.session_id, targets, task):
                yield entry.session_id
        else:
            (opened,) = ledger.read(streams.session_stream(entry.session_id), 0, 1)
            grant = json.loads(opened)["charter"]["grant"]
            if task in (None, *grant["allowed_tasks"]) and set(targets) & set(grant["qids"]):
                yield entry.session_id


def results_in(
    ledger: Ledger, state: SessionState, targets: Collection[str], task: str | None, limit: int
) -> list[ResultRecord]:
    """Newest first, without those that the session only took over from an earlier one.

    The probes of a watch or a check are listed only if `task` names them.
    """
    chosen = set(targets)
    actions = [
        action
        for action in reversed(state.actions.values())
        if action.ended_at and action.session_id == state.terms.session_id
        if action.proposal.qid in chosen and task in (None, action.proposal.task_name)
        if task or not is_routine_probe(action)
    ]
    return [_record(ledger, state, action) for action in actions[:limit]]


def _record(ledger: Ledger, state: SessionState, action: Action) -> ResultRecord:
    committed = [
        each.parameter_name
        for commit in state.commits.values()
        if commit.qid == action.proposal.qid and commit.status is CommitStatus.COMMITTED
        for each in commit.candidates
        if each.action_id == action.action_id
    ]
    return ResultRecord(
        **dict(action),
        simulated=state.terms.simulated,
        committed=tuple(dict.fromkeys(committed)),
        objection=objection_to(action, VerdictLog(ledger, state.terms.hardware_id)),
    )
