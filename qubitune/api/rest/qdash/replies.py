"""Replies in the shapes that QDash's client reads. It ignores the fields that are ours alone."""

from datetime import datetime
from typing import Any, Self

from qubitune.api.rest.qdash.directions import as_granted, directed_id, directed_inputs
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.summaries import summarise
from qubitune.gates.commits.candidates import output_bound
from qubitune.gates.grants.authorise import awaits_confirmation
from qubitune.gates.state.session import SessionState
from qubitune.model import statuses
from qubitune.model.apply import Apply, LabEdit
from qubitune.model.grant import Bound, Grant, Identity
from qubitune.model.record import Record
from qubitune.model.session.action import Action, Candidate
from qubitune.model.session.commit import Commit
from qubitune.model.session.result import TaskResult
from qubitune.model.session.summary import SessionSummary
from qubitune.model.task_spec import RunValue


class Range(Record):
    minimum: float | None = None
    maximum: float | None = None

    @classmethod
    def of(cls, bound: Bound | None) -> Self:
        return cls(minimum=bound.minimum, maximum=bound.maximum) if bound else cls()


class Policy(Record):
    qids: tuple[str, ...]
    allowed_tasks: tuple[str, ...]
    allowed_actions: tuple[statuses.ActionType, ...]
    allowed_overrides: dict[str, Range]
    """Open on both sides where the bound differs by qubit; `grant` has it."""
    quality_gates: dict[str, Range]
    max_actions: int
    allow_reconfigure: bool
    autonomy: statuses.Autonomy
    max_rounds_per_target: int


class SessionReply(Identity):
    session_id: str
    project_id: str = "default"
    chip_id: str
    simulated: bool
    created_by: str
    policy: Policy
    grant: Grant
    continues: list[str]
    """The sessions whose results this one has taken over."""
    status: statuses.SessionStatus
    state_version: int
    target_versions: dict[str, int]
    action_count: int
    chip_seconds_used: float
    campaign_ids: list[str]
    created_at: datetime
    updated_at: datetime
    expires_at: datetime

    @classmethod
    def of(cls, state: SessionState | SessionSummary) -> Self:
        summary = summarise(state) if isinstance(state, SessionState) else state
        terms, grant = summary.charter, summary.charter.grant
        bounds = terms.bounds.input_bounds | terms.bounds.output_bounds
        scopes = [grant, *grant.qubit_bounds.values()]
        names = [name for scope in scopes for name in scope.input_bounds | scope.output_bounds]
        shaped = {
            "qids": grant.qids_as_sent or grant.qids,
            "allowed_overrides": {name: Range.of(bounds.get(name)) for name in names},
            "quality_gates": {name: Range.of(gate) for name, gate in grant.quality_gates.items()},
        }
        return cls(
            **dict(terms.identity),
            **_shared(cls, terms),
            policy=Policy(**_shared(Policy, grant) | shaped),
            continues=summary.continues,
            status=terms.status_at(summary.status, now()),
            state_version=summary.state_version,
            target_versions=summary.target_versions,
            action_count=summary.actions_used,
            chip_seconds_used=summary.chip_seconds_used,
            campaign_ids=list(summary.campaigns),
            updated_at=summary.updated_at,
        )


class ActionReply(Record):
    action_id: str
    session_id: str
    idempotency_key: str
    action_type: statuses.ActionType
    task_name: str | None
    qids: list[str]
    parameter_overrides: dict[str, float]
    run_parameters: dict[str, RunValue]
    diagnosis: str
    evidence: tuple[str, ...]
    proposed_by: str
    identity: Identity
    plan_run_id: str | None
    decision: statuses.ActionDecision
    reason: str
    awaits_confirmation: bool
    confirmed_by: str | None
    execution_status: statuses.ExecutionStatus
    execution_error: str | None
    operation_id: str | None = None
    execution_id: str | None = None
    task_id: str | None = None
    result: TaskResult | None
    veto: str | None
    state_version_before: int
    state_version_after: int
    created_at: datetime

    @classmethod
    def of(cls, state: SessionState, action: Action) -> Self:
        ids = {"operation_id", "execution_id", "task_id"}
        if action.veto and action.execution is None:
            declined = f"declined by {action.veto}"
            ended = {
                "execution_status": statuses.ExecutionStatus.CANCELLED,
                "execution_error": declined,
            }
            action = action.model_copy(update=ended)
        return cls(
            **_shared(cls, action.proposal),
            **_shared(cls, action),
            **(action.execution.model_dump(include=ids) if action.execution else {}),
            qids=[as_granted(state.terms.grant, action.proposal.qid)]
            if action.proposal.qid
            else [],
            awaits_confirmation=awaits_confirmation(state, action),
            state_version_after=action.state_version_before + 1,
        )


class ExecutedTask(Record):
    task_id: str
    qid: str
    name: str
    status: statuses.ExecutionStatus
    message: str | None
    input_parameters: dict[str, float]
    run_parameters: dict[str, RunValue]
    output_parameters: dict[str, Candidate]


class ExecutionReply(Record):
    name: str
    status: statuses.ExecutionStatus
    chip_id: str
    tags: tuple[str, ...]
    start_at: datetime
    end_at: datetime | None
    task: list[ExecutedTask]
    note: dict[str, str]

    @classmethod
    def of(cls, chip_id: str, action: Action) -> Self:
        execution = action.execution
        assert execution
        task = ExecutedTask(
            task_id=execution.task_id,
            qid=directed_id(action),
            name=execution.task_name,
            status=action.execution_status,
            message=action.result.reason if action.result else action.execution_error,
            input_parameters=directed_inputs(action),
            run_parameters=execution.run_parameters,
            output_parameters={each.parameter_name: each for each in action.candidates},
        )
        return cls(
            name=execution.name,
            status=action.execution_status,
            chip_id=chip_id,
            tags=execution.tags,
            start_at=execution.dispatched_at,
            end_at=action.ended_at,
            task=[task],
            note={"flow_run_id": execution.operation_id, "action_id": action.action_id},
        )


class CandidateReply(Candidate, Range):
    session_id: str
    execution_id: str
    task_name: str
    qid: str
    source_parameter_name: str
    value_type: str = "float"
    quality_metrics: dict[str, float]

    @classmethod
    def gated(cls, state: SessionState, candidate: Candidate) -> Self:
        action, name = state.actions[candidate.action_id], candidate.parameter_name
        assert action.execution and action.result
        bound = output_bound(state.terms, action.execution.qid, name)
        vetoed = {"accepted": False, "reason": f"was vetoed by {action.veto}"}
        return cls(
            **dict(candidate) | (vetoed if action.veto else {}),
            **dict(Range.of(bound)),
            **action.execution.model_dump(include={"execution_id", "task_name"}),
            qid=directed_id(action),
            session_id=state.terms.session_id,
            source_parameter_name=name,
            quality_metrics=action.result.metrics,
        )


class GateReply(Range):
    session_id: str
    parameter_name: str
    value: float
    accepted: bool
    reason: str


class Snapshot(Record):
    parameter_name: str
    value: float
    error: float | None = None
    unit: str


class _CommitFields(Record):
    commit_id: str
    session_id: str
    idempotency_key: str
    qid: str
    status: statuses.CommitStatus
    reason: str
    committed_by: str
    state_version_before: int
    state_version_after: int
    created_at: datetime
    committed_at: datetime | None


class SetCommitReply(_CommitFields):
    chip_id: str
    candidates: list[CandidateReply]
    before_snapshot: dict[str, Snapshot]
    after_snapshot: dict[str, Snapshot]

    @classmethod
    def of(cls, state: SessionState, commit: Commit) -> Self:
        written = commit.status is statuses.CommitStatus.COMMITTED
        units = {each.parameter_name: each.unit for each in commit.candidates}
        after = {c.parameter_name: Snapshot(**_shared(Snapshot, c)) for c in commit.candidates}
        candidates = [CandidateReply.gated(state, each) for each in commit.candidates]
        # Not every measurement of a coupling has a direction.
        qid = next((each.qid for each in candidates if each.qid != commit.qid), commit.qid)
        return cls(
            **_shared(cls, commit) | {"candidates": candidates, "qid": qid},
            idempotency_key=commit.request.idempotency_key,
            chip_id=state.terms.chip_id,
            reason=commit.reason,
            state_version_after=commit.state_version_before + written,
            committed_at=commit.created_at if written else None,
            before_snapshot={
                name: Snapshot(parameter_name=name, value=value, unit=units[name])
                for name, value in commit.before.items()
                if value is not None
            },
            after_snapshot=after if written else {},
        )


class CommitReply(_CommitFields):
    """Shows a commit by its first candidate."""

    action_id: str
    execution_id: str
    task_id: str
    task_name: str
    parameter_name: str
    value: float
    before_snapshot: Snapshot | None
    after_snapshot: Snapshot | None
    backend_name: str
    backend_status: str = "not_started"
    backend_operation_id: str | None = None
    backend_target_files: tuple[str, ...] = ()
    backend_changed_files: tuple[str, ...] = ()
    backend_verified: bool = False
    backend_base_git_commit: str | None = None
    backend_git_commit: str | None = None
    backend_error: str = ""
    backend_lab_edits: tuple[LabEdit, ...] = ()
    backend_outdated: tuple[str, ...] = ()
    backend_remarks: tuple[str, ...] = ()
    backend_unapplied_commits: tuple[str, ...] = ()
    backend_requested_at: datetime | None = None
    backend_applied_at: datetime | None = None

    @classmethod
    def of(cls, state: SessionState, commit: Commit, backend: str, apply: Apply | None) -> Self:
        whole = SetCommitReply.of(state, commit)
        first = whole.candidates[0]
        fields = _shared(cls, first) | _shared(_CommitFields, whole)
        if apply:
            fields |= {
                f"backend_{name}": v for name, v in apply if f"backend_{name}" in cls.model_fields
            }
            fields |= {
                "backend_operation_id": apply.apply_id,
                "backend_verified": apply.verified,
                "backend_applied_at": apply.ended_at if apply.verified else None,
            }
        return cls(
            **fields,
            backend_name=backend,
            before_snapshot=whole.before_snapshot.get(first.parameter_name),
            after_snapshot=whole.after_snapshot.get(first.parameter_name),
        )


def _shared(reply: type[Record], source: Record) -> dict[str, Any]:
    """The fields that go by the same name in both."""
    return {name: value for name, value in source if name in reply.model_fields}
