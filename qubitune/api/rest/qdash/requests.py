"""Request bodies as QDash's client sends them, and what they mean here."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from qubitune.api.skill import with_shipped_skill
from qubitune.model.apply import Keep
from qubitune.model.chip import Label, Target, canonical_target
from qubitune.model.errors import Problem
from qubitune.model.grant import MAX_EXPIRY_SECONDS, Bound, Grant, GrantTerms, Identity
from qubitune.model.record import Number, Record
from qubitune.model.session.action import Proposal, Request
from qubitune.model.statuses import ActionType
from qubitune.model.task_spec import RunValue

DEFAULT_EXPIRY_SECONDS = 21_600


def _a_target(spelling: str) -> str:
    canonical_target(spelling)
    return spelling


def _has_a_side(bound: Bound) -> Bound:
    if bound.minimum is None and bound.maximum is None:
        raise ValueError("give a minimum, a maximum or both")
    return bound


class PolicyRequest(GrantTerms):
    qids: tuple[Annotated[Label, AfterValidator(_a_target)], ...] = Field(min_length=1)
    allowed_tasks: tuple[str, ...] = Field(min_length=1)
    allowed_actions: tuple[ActionType, ...] = tuple(ActionType)
    allowed_overrides: dict[str, Annotated[Bound, AfterValidator(_has_a_side)]] = {}
    """Each is both an input bound and an output bound, unless those state their own."""
    expires_in_seconds: Number = Field(default=DEFAULT_EXPIRY_SECONDS, gt=0, le=MAX_EXPIRY_SECONDS)


class SessionRequest(Record):
    chip_id: str
    policy: PolicyRequest
    expires_in_seconds: Number | None = Field(default=None, ge=60, le=MAX_EXPIRY_SECONDS)
    skill_name: str = Field(default="", max_length=200)
    skill_version: str = Field(default="", max_length=200)
    skill_hash: str = Field(default="", max_length=200)
    model_name: str = Field(default="", max_length=200)

    @property
    def grant(self) -> Grant:
        policy = self.policy
        terms = {name: getattr(policy, name) for name in GrantTerms.model_fields} | {
            "qids": tuple(dict.fromkeys(map(canonical_target, policy.qids))),
            "qids_as_sent": tuple(dict.fromkeys(policy.qids)),
            "allowed_tasks": tuple(dict.fromkeys(policy.allowed_tasks)),
            "allowed_actions": tuple(dict.fromkeys(policy.allowed_actions)),
            "input_bounds": policy.allowed_overrides | policy.input_bounds,
            "output_bounds": policy.allowed_overrides | policy.output_bounds,
            "expires_in_seconds": self.expires_in_seconds or policy.expires_in_seconds,
        }
        return Grant(**terms)

    @property
    def identity(self) -> Identity:
        return with_shipped_skill(Identity(**self.model_dump(include=set(Identity.model_fields))))

    def as_sent(self, problem: Problem) -> Problem:
        """The problem of the grant, at its place in this body."""
        place = problem.place.removeprefix("grant.")
        kind, _, name = place.partition(".")
        if kind in ("input_bounds", "output_bounds") and name not in getattr(self.policy, kind):
            place = f"allowed_overrides.{name}"
        return Problem(f"policy.{place}", problem.message)


class ActionRequest(Request):
    action_type: ActionType = ActionType.RUN_TASK
    task_name: str | None = Field(default=None, max_length=200)
    qids: tuple[Target, ...] = Field(default=(), max_length=1)
    parameter_overrides: dict[str, Number] = Field(default={}, max_length=100)
    run_parameters: dict[str, RunValue] = Field(default={}, max_length=100)
    diagnosis: str = Field(default="", max_length=5000)
    evidence: tuple[Label, ...] = Field(default=(), max_length=100)

    @model_validator(mode="after")
    def _is_a_proposal(self) -> Self:
        self.proposal()
        return self

    def proposal(self) -> Proposal:
        fields = {name: value for name, value in self if name != "qids"}
        return Proposal(**fields, qid=next(iter(self.qids), None))


class ExecuteRequest(Record):
    source_execution_id: str | None = Field(default=None, min_length=1, max_length=200)
    """Accepted and ignored: inputs come from the stored values and the overrides."""
    update_params: Literal[False] = False
    """Only a commit writes."""
    reconfigure: StrictBool = False


class CandidateCommitRequest(Request):
    task_id: str


class BackendApplyRequest(Request):
    push_to_github: StrictBool = False
    keep: Keep | None = None
    """For an operator, where the lab's files have changed since we last read or wrote them."""


class GateRequest(Record):
    parameter_name: str
    value: Number
    qid: Target | None = None
    """Needed where the bound differs by qubit."""
