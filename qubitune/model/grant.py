"""What a person approves: the scope, the bounds and the budget of one session."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from qubitune.model.chip import EachQubitOnce, OptionalFluxRange, Target
from qubitune.model.parameters import Parameter
from qubitune.model.record import Count, Number, Record
from qubitune.model.statuses import OPEN_STATUSES, ActionType, Autonomy, SessionStatus
from qubitune.model.task_spec import RunValue, TaskSpec, numbers_in

MAX_ACTIONS = 1_000_000
MAX_EXPIRY_SECONDS = 7 * 86_400


class Bound(Record):
    """An inclusive range; a side left out is open.

    With `relative_to`, the sides are offsets from that value of the qubit, or factors of it.
    """

    minimum: Number | None = None
    maximum: Number | None = None
    relative_to: Literal["design", "stored"] | None = None
    by: Literal["offset", "factor"] = "offset"

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            raise ValueError("minimum is above maximum; swap them")
        if self.by == "factor" and self.relative_to is None:
            raise ValueError("a factor needs relative_to: design or stored")
        if self.relative_to and max(abs(self.minimum or 0), abs(self.maximum or 0)) > 1e100:
            raise ValueError("a relative side is too large; leave it out to leave it open")
        return self

    def violation(self, value: float) -> str | None:
        """Written so that NaN is never inside."""
        if self.minimum is not None and not value >= self.minimum:
            return f"{value:.9g} is below {self.minimum:.9g}"
        if self.maximum is not None and not value <= self.maximum:
            return f"{value:.9g} is above {self.maximum:.9g}"
        return None


def unphysical(parameter: Parameter, value: float) -> str | None:
    outside = Bound(minimum=parameter.minimum, maximum=parameter.maximum).violation(value)
    if not outside and parameter.is_whole and value % 1:
        return f"{value:g} is not a whole number"
    return outside


class Bounds(Record):
    """A name that is not listed is not granted."""

    input_bounds: dict[str, Bound] = {}
    """Inputs that a proposal may override."""
    output_bounds: dict[str, Bound] = {}
    """Parameters that may be committed."""
    sweep_bounds: dict[str, Bound] = {}
    """Run parameters that a proposal may set."""

    def violations(
        self, spec: TaskSpec, overrides: Mapping[str, float], settings: Mapping[str, RunValue]
    ) -> Iterator[str]:
        """Why these overrides and run parameters are not allowed for the task.

        A granted override that the task does not read is harmless, and passes.
        """
        for name, value in overrides.items():
            if name not in self.input_bounds:
                yield f"the grant allows no override of {name}"
            elif violation := self.input_bounds[name].violation(value):
                yield f"override {name} leaves the grant's bounds: {violation}"
            elif (read := spec.input(name)) and (violation := unphysical(read.parameter, value)):
                yield f"override {name} is not physical: {violation}"
        for name, setting in settings.items():
            if (declared := spec.run_parameter(name)) is None:
                yield f"{spec.name} has no run parameter {name}"
            elif problem := declared.problem(setting):
                yield f"run parameter {name} {problem}"
            elif name not in self.sweep_bounds:
                yield f"the grant allows no setting of {name}"
            else:
                for number in numbers_in(setting):
                    if violation := self.sweep_bounds[name].violation(number):
                        yield f"run parameter {name} leaves the grant's bounds: {violation}"


class GrantTerms(Bounds):
    """The part of a grant that a plan or campaign file may state."""

    qubit_bounds: Annotated[dict[Target, Bounds], EachQubitOnce] = {}
    """Replaces the session-wide bound of the same name, for one qubit."""
    quality_gates: dict[str, Bound] = {}
    task_quality_gates: dict[str, dict[str, Bound]] = {}
    max_actions: Count = Field(default=100, le=MAX_ACTIONS)
    max_chip_seconds: Number | None = Field(default=None, gt=0)
    expires_in_seconds: Number = Field(default=86_400, gt=0, le=MAX_EXPIRY_SECONDS)
    allow_reconfigure: StrictBool = False
    flux_range: OptionalFluxRange = None
    """Narrows that of every flux line."""
    autonomy: Autonomy = Autonomy.CONFIRM_EACH
    max_rounds_per_target: Count = Field(default=3, le=1000)


class LargestStep(Record):
    """How far one commit may move a stored value: by this much, or by this share of it."""

    size: Number = Field(gt=0)
    is_share: StrictBool = False

    def violation(self, before: float, after: float, unit: str) -> str | None:
        step = abs(after - before) / (abs(before) if self.is_share and before else 1.0)
        if step <= self.size:
            return None
        scale, unit = (100, "%") if self.is_share else (1, unit)
        allowed = f"the grant's largest step is {self.size * scale:.3g} {unit}".strip()
        return f"would move by {step * scale:.3g} {unit}".strip() + f", and {allowed}"


class Grant(GrantTerms):
    qids: tuple[Target, ...] = Field(min_length=1)
    allowed_tasks: tuple[str, ...] = Field(min_length=1)
    allowed_actions: tuple[ActionType, ...] = tuple(ActionType)
    qids_as_sent: tuple[str, ...] = Field(default=(), exclude_if=lambda spellings: not spellings)
    """QDash's client looks for its own spelling, such as `Q00`, in the session that it reads."""
    largest_steps: dict[str, LargestStep] = Field(default={}, exclude_if=lambda steps: not steps)
    follows_drift: StrictBool = Field(default=False, exclude_if=lambda follows: not follows)
    """Its commits move values only as far as the chip has moved. A watch has such a grant."""


class Identity(Record):
    """Whose instructions and which model make the proposals."""

    skill_name: str = ""
    skill_version: str = ""
    skill_hash: str = ""
    model_name: str = ""


class Role(StrEnum):
    OPERATOR = "operator"
    AGENT = "agent"
    VIEWER = "viewer"
    SCHEDULER = "scheduler"
    """A viewer that may also offer time to the watch, and refuse it."""


class Caller(Record):
    name: str
    role: Role
    session_id: str | None = None
    """The one session that an agent may act in."""
    revocable: bool = False
    """The name is that of an issued token, which is looked up again before each action."""


class SessionTerms(Record):
    """Everything about a session that is fixed when it opens."""

    session_id: str
    chip_id: str
    hardware_id: str
    simulated: bool
    grant: Grant
    bounds: Bounds
    """The grant's absolute bounds."""
    qubit_bounds: dict[str, Bounds]
    """Relative bounds are made absolute here, once, so that no commit can move them."""
    identity: Identity
    created_by: str
    created_at: datetime
    expires_at: datetime

    def status_at(self, recorded: SessionStatus, now: datetime) -> SessionStatus:
        is_open = recorded in OPEN_STATUSES
        return SessionStatus.EXPIRED if is_open and now >= self.expires_at else recorded

    def bounds_of(self, target: str) -> Bounds:
        own = self.qubit_bounds.get(target)
        if own is None:
            return self.bounds
        return Bounds.model_construct(
            input_bounds=self.bounds.input_bounds | own.input_bounds,
            output_bounds=self.bounds.output_bounds | own.output_bounds,
            sweep_bounds=self.bounds.sweep_bounds | own.sweep_bounds,
        )
