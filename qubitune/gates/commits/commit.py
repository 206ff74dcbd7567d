"""The commit rules: the last check before a value is written."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from qubitune.gates.commits.candidates import gate_result
from qubitune.gates.grants.authorise import require_active, require_current
from qubitune.gates.state.session import SessionState
from qubitune.model.errors import ConflictError
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action, Candidate, Execution
from qubitune.model.session.commit import CandidateRef, Commit, CommitRequest, Refusal
from qubitune.model.statuses import CommitStatus
from qubitune.model.task_spec import READOUT_DURATION, TaskSpec
from qubitune.model.values.dependence import form_inputs, held, inputs_read
from qubitune.model.values.stored import Calibration, Failure, StoredValue


class _Resolved(NamedTuple):
    action: Action
    execution: Execution
    spec: TaskSpec
    candidate: Candidate


def commit_target(state: SessionState, request: CommitRequest) -> str:
    targets = {state.action(ref.action_id).proposal.qid for ref in request.candidates}
    target = targets.pop()
    if targets or target is None:
        raise ConflictError("a commit takes the results of exactly one qubit or coupling")
    return target


def decide_commit(
    state: SessionState,
    tasks: Tasks,
    request: CommitRequest,
    stored: Calibration,
    by: str,
    now: datetime,
    cooldown_revision: int = 0,
    objections: Mapping[str, str] | None = None,
    beside: Mapping[str, StoredValue] | None = None,
) -> tuple[Commit, Calibration | None]:
    """The audit record, and the qubit's new values unless any one candidate is refused.

    `objections` says, by action, why a person or an evaluator keeps its result out. `beside`
    holds the values of a coupling's qubits, and the biases of mates, under their keys.
    """
    target = commit_target(state, request)
    require_active(state, now)
    require_current(state, request, target)
    resolved = {ref.parameter_name: _resolve(state, tasks, ref) for ref in request.candidates}
    if len(resolved) < len(request.candidates):
        raise ConflictError("a commit names each parameter once")
    afterwards = stored.numbers | {name: item.candidate.value for name, item in resolved.items()}
    afterwards |= {key: each.value for key, each in (beside or {}).items()}

    def first_refusal(item: _Resolved) -> Refusal | None:
        if objection := (objections or {}).get(item.action.action_id):
            return Refusal(parameter_name=item.candidate.parameter_name, reason=objection)
        own = _refusals(state, item, stored, afterwards, cooldown_revision)
        return next(chain(own, _refusals_by_qubits(item, beside or {})), None)

    refusals = tuple(filter(None, map(first_refusal, resolved.values())))
    commit = Commit(
        commit_id=f"{state.terms.session_id}.c{len(state.commits) + 1}",
        session_id=state.terms.session_id,
        request=request,
        qid=target,
        status=CommitStatus.FAILED if refusals else CommitStatus.COMMITTED,
        candidates=tuple(item.candidate for item in resolved.values()),
        refusals=refusals,
        before={name: stored.numbers.get(name) for name in resolved},
        committed_by=by,
        state_version_before=state.version,
        created_at=now,
    )
    if refusals:
        return commit, None
    written = {name: _stored_value(item, afterwards) for name, item in resolved.items()}
    if state.terms.grant.follows_drift:
        written = {name: new.following(stored.values.get(name)) for name, new in written.items()}
    failures = [each for each in stored.failures if not _ends(each, resolved, stored)]
    return commit, stored.next(
        "commit", by, now, written=written, failures=failures, commit_id=commit.commit_id
    )


def _ends(failure: Failure, resolved: Mapping[str, _Resolved], stored: Calibration) -> bool:
    """Whether all that the failed node was to give has now been measured and stored."""
    if not failure.parameters:
        return any(failure.task in (None, item.spec.name) for item in resolved.values())
    since = {
        name
        for name, value in stored.values.items()
        if value.revision > failure.revision and value.origin == "measured" and not value.suspect
    }
    return bool(resolved.keys() & failure.parameters) and since | resolved.keys() >= set(
        failure.parameters
    )


def _resolve(state: SessionState, tasks: Tasks, ref: CandidateRef) -> _Resolved:
    """Derives the candidate from the recorded result again, and gates it again."""
    action = state.action(ref.action_id)
    if action.execution is None or action.result is None:
        raise ConflictError(f"action {ref.action_id} has no completed result")
    spec = tasks[action.execution.task_name].spec
    gated = gate_result(state.terms, spec, action.action_id, action.execution, action.result)
    for candidate in gated:
        if (candidate.parameter_name, candidate.task_id) == (ref.parameter_name, ref.task_id):
            return _Resolved(action, action.execution, spec, candidate)
    raise ConflictError(
        f"action {ref.action_id} has no candidate {ref.parameter_name} from {ref.task_id}"
    )


def _refusals(
    state: SessionState,
    item: _Resolved,
    stored: Calibration,
    afterwards: Mapping[str, float],
    cooldown_revision: int,
) -> Iterator[Refusal]:
    action, execution, spec, candidate = item
    name, unit = candidate.parameter_name, candidate.unit

    def refuse(reason: str, stale: bool = False, moved_input: str | None = None) -> Refusal:
        return Refusal(parameter_name=name, reason=reason, stale=stale, moved_input=moved_input)

    if not candidate.accepted:
        yield refuse(candidate.reason)
    if action.veto:
        yield refuse(f"was vetoed by {action.veto}")
    if candidate.provisional:
        yield refuse(f"from {spec.name} is only rough enough to carry, not to commit")
    output = spec.output(name)
    limit = output.parameter.max_commit_error if output else None
    if limit is not None and candidate.error > limit:
        yield refuse(f"is uncertain by {candidate.error:.2g}, over the limit of {limit:.2g}")
    if state.latest_measurement.get((execution.qid, name)) != action.action_id:
        yield refuse("has been measured again since", stale=True)
    if execution.stored_revision < cooldown_revision:
        yield refuse("was measured before the present cooldown", stale=True)
    for failure in stored.failures:
        is_later = execution.stored_revision < failure.revision
        if failure.task and is_later and name in failure.parameters:
            yield refuse(f"was measured before {failure.task} failed", stale=True)
    present = stored.values.get(name)
    if (
        present
        and present.revision > execution.stored_revision
        and present.task_id != execution.task_id
    ):
        yield refuse("was changed in the store after this measurement", stale=True)
    largest = state.terms.grant.largest_steps.get(name)
    if present and largest and (far := largest.violation(present.value, candidate.value, unit)):
        yield refuse(far)
    for companion in spec.companions(name):
        measured = action.result.values.get(companion.name) if action.result else None
        kept = afterwards.get(companion.name)
        tolerance = companion.setting_tolerance
        if measured and not (
            kept is not None and math.isclose(kept, measured.value, rel_tol=tolerance)
        ):
            yield refuse(f"holds only with {companion.name} {measured.value:.9g}; commit both")
    for input_name, read in inputs_read(spec, execution.qid, execution.inputs).items():
        usual = read.parameter.usual
        used, kept = execution.inputs.get(input_name, usual), afterwards.get(input_name, usual)
        if used is not None and not read.still_holds(used, kept):
            fate = "none would be stored" if kept is None else f"{kept:.9g} would be stored"
            reason = f"was measured with {input_name} {used:.9g}, but {fate}"
            yield refuse(reason, stale=True, moved_input=input_name)


def _refusals_by_qubits(item: _Resolved, beside: Mapping[str, StoredValue]) -> Iterator[Refusal]:
    """A coupling's value is no better than the qubits' values that it holds for."""
    name, execution = item.candidate.parameter_name, item.execution
    inputs = item.spec.inputs_on(execution.qid)
    rests_on = held(inputs, execution.inputs)
    for key, stored in beside.items():
        if any(
            mark.cause == "cooldown" and mark.at and mark.at > execution.dispatched_at
            for mark in stored.marks
        ):
            yield Refusal(parameter_name=name, reason="was measured before the present cooldown")
        if key in rests_on and stored.suspect:
            yield Refusal(parameter_name=name, reason=f"rests on {key}, which {stored.doubt}")


def _stored_value(item: _Resolved, afterwards: Mapping[str, float]) -> StoredValue:
    name, used = item.candidate.parameter_name, item.execution.inputs
    # A task may refine the very value that it reads, and may choose its gate's length.
    inputs = held(inputs_read(item.spec, item.execution.qid, used), used)
    if (output := item.spec.output(name)) and output.outlasts_inputs:
        inputs = {}
    inputs |= held(form_inputs(name), afterwards)
    inputs.pop(name, None)
    readout_ns = item.execution.run_parameters.get(READOUT_DURATION.name)
    return StoredValue(
        value=item.candidate.value,
        error=item.candidate.error,
        unit=item.candidate.unit,
        revision=0,
        origin="measured",
        holds_for=inputs,
        by_qubit=item.action.result.values[name].by_qubit if item.action.result else {},
        calibrated_at=item.action.ended_at,
        session_id=item.action.session_id,
        action_id=item.action.action_id,
        task_id=item.candidate.task_id,
        readout_duration=readout_ns if isinstance(readout_ns, int | float) else None,
    )
