"""A proposal, and what becomes of it."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator

from qubitune.model.chip import Target, target_phrase
from qubitune.model.grant import Caller, Identity
from qubitune.model.record import Number, Record
from qubitune.model.session.result import JobRecord, Measured, TaskResult
from qubitune.model.statuses import ActionDecision, ActionType, ExecutionStatus
from qubitune.model.task_spec import RunValue


class Request(Record):
    """Safe to send twice, and bound to the state that its sender saw."""

    idempotency_key: str = Field(min_length=1, max_length=128)
    expected_state_version: int | None = None
    expected_target_version: int | None = None
    """The version of one qubit, which work on other qubits leaves alone."""

    @model_validator(mode="after")
    def _has_a_version(self) -> Self:
        if self.expected_state_version is None and self.expected_target_version is None:
            raise ValueError("give expected_state_version or expected_target_version")
        return self

    def repeats(self, other: "Request") -> bool:
        """A retry carries a freshly read version, so versions are not compared."""
        versions = {"expected_state_version", "expected_target_version"}
        return self.model_dump(exclude=versions) == other.model_dump(exclude=versions)


class Proposal(Request):
    action_type: ActionType = ActionType.RUN_TASK
    task_name: str | None = Field(default=None, max_length=200)
    qid: Target | None = None
    parameter_overrides: dict[str, Number] = {}
    run_parameters: dict[str, RunValue] = {}
    diagnosis: str = Field(default="", max_length=5000)
    evidence: tuple[str, ...] = Field(default=(), max_length=100)
    """The ids of the task results that led to this proposal."""
    max_chip_seconds: Number | None = Field(default=None, gt=0, exclude_if=lambda s: s is None)
    """Less than the task and the budget would allow."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.action_type is ActionType.RUN_TASK:
            if self.task_name is None or self.qid is None:
                raise ValueError("run_task needs task_name and qid")
        elif self.task_name or self.qid or self.parameter_overrides or self.run_parameters:
            raise ValueError(f"{self.action_type} takes no task, qubit or overrides")
        if self.qid is None and self.expected_state_version is None:
            raise ValueError(f"{self.action_type} needs expected_state_version")
        return self


class Execution(Record):
    """An order to measure. It never updates a parameter: only a commit does."""

    operation_id: str
    execution_id: str
    task_id: str
    name: str
    tags: tuple[str, ...]
    task_name: str
    qid: str
    inputs: dict[str, float]
    run_parameters: dict[str, RunValue]
    reconfigure: bool
    seed: int
    chip_seconds_allowed: float
    stored_revision: int
    """How many changes the qubit's stored values had seen when the inputs were read."""
    dispatched_at: datetime
    may_join: bool = Field(default=False, exclude_if=lambda may: not may)
    """Whether its jobs could then share a program with those of conflicting qubits."""


class Candidate(Record):
    """A staged value, and the gates' answer."""

    action_id: str
    task_id: str
    parameter_name: str
    value: float
    error: float
    unit: str
    accepted: bool
    reason: str
    provisional: bool = False


class HeldExecution(Record):
    """A request to execute, kept until an operator confirms the action."""

    caller: Caller
    reconfigure: bool


class Action(Record):
    action_id: str
    session_id: str
    proposal: Proposal
    proposed_by: str
    identity: Identity
    plan_run_id: str | None = None
    decision: ActionDecision
    reason: str
    charged: bool
    state_version_before: int
    created_at: datetime

    confirmed_by: str | None = None
    held: HeldExecution | None = None
    execution: Execution | None = None
    execution_status: ExecutionStatus = ExecutionStatus.NOT_STARTED
    execution_error: str | None = None
    jobs: tuple[JobRecord, ...] = ()
    result: TaskResult | None = None
    candidates: tuple[Candidate, ...] = ()
    veto: str | None = None
    ended_at: datetime | None = None

    @property
    def is_declined(self) -> bool:
        """Vetoed before it could start."""
        return self.veto is not None and self.execution is None

    @property
    def asked_for_by(self) -> str:
        """Whose rights it would run with."""
        return self.held.caller.name if self.held else self.proposed_by

    @property
    def own_jobs(self) -> list[JobRecord]:
        """Without those that ran for a MUX mate and were only shared."""
        return [job for job in self.jobs if job.target == self.proposal.qid]

    @property
    def last_history_index(self) -> int:
        return max((job.history_index for job in self.own_jobs), default=0)

    @property
    def last_drift_s(self) -> float:
        return max((job.drift_s for job in self.jobs), default=0.0)


class ResultRecord(Action):
    """A dispatched action, with what has become of its result."""

    execution: Execution
    simulated: bool
    committed: tuple[str, ...] = ()
    objection: str | None = None
    """That a person or an evaluator has rejected it, and why."""

    @property
    def id(self) -> str:
        return self.execution.task_id

    @property
    def task(self) -> str:
        return self.execution.task_name

    @property
    def qubit(self) -> str:
        return self.execution.qid

    @property
    def status(self) -> str:
        """The task's own, or else how its execution stands."""
        return self.result.status if self.result else self.execution_status.value

    @property
    def finding(self) -> str:
        return self.result.reason if self.result else self.execution_error or ""

    @property
    def values(self) -> dict[str, Measured]:
        """Only those that the gates accept, and nobody has rejected."""
        sound = (each for each in self.candidates if each.accepted and not self.objection)
        return {each.parameter_name: Measured(value=each.value, error=each.error) for each in sound}

    @property
    def headline(self) -> str:
        what = (
            f"{self.id}, {self.task} on {target_phrase(self.qubit)}"
            + " (simulated)" * self.simulated
        )
        return f"{what}: {self.status}. {self.finding}".strip()

    def fate_of(self, candidate: Candidate) -> str:
        if self.objection or not candidate.accepted:
            return self.objection or f"rejected: {candidate.reason}"
        if candidate.provisional:
            return "provisional"
        return "committed" * (candidate.parameter_name in self.committed)

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id} | self.model_dump(mode="json")
