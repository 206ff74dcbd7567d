"""The bodies of qubitune's own routes, which the server and its client share."""

from typing import Generic, Literal, TypeVar

from pydantic import Field

from qubitune.model.chip import Name, Selection
from qubitune.model.grant import GrantTerms, Role
from qubitune.model.plan_state import Advance
from qubitune.model.record import Number, Record
from qubitune.model.session.commit import CommitRequest
from qubitune.model.task_spec import RunValue

ItemT = TypeVar("ItemT")


class Page(Record, Generic[ItemT]):
    items: list[ItemT]
    total: int
    next_start: int | None = None
    """The `start` of the next page, if there is one."""


class Health(Record):
    status: Literal["ok"] = "ok"


class Reason(Record):
    reason: str = Field(default="", max_length=5000)


class TokenRequest(Record):
    name: Name
    role: Role
    session_id: str | None = None


class Answer(Record):
    answer: str = Field(default="", max_length=5000)
    grant: GrantTerms | None = None
    """Go on under a new linked grant: the old one with these terms changed."""


class Resumption(Answer):
    targets: Selection | None = None
    """Qubits and couplings whose stopped plans go on. Without any, only a pause ends."""


class Chosen(Reason):
    targets: Selection


class NewValues(Reason):
    values: dict[str, Number] = Field(min_length=1, max_length=100)


class OneTask(Record):
    task: str = Field(max_length=200)
    parameter_overrides: dict[str, Number] = {}
    run_parameters: dict[str, RunValue] = {}
    diagnosis: str = Field(default="", max_length=2000)


class TaskOnTargets(OneTask):
    targets: Selection


class ChipView(Record):
    """Without the backend's options, which may hold addresses or a twin's faults."""

    chip_id: str
    hardware_id: str
    backend: str
    simulated: bool
    qubits: int
    couplings: list[list[str]]
    plans: list[str]
    planners: list[str]


class Group(Record):
    name: str
    targets: list[str]


class RunnerAdvance(Record):
    run_id: str
    advances: tuple[Advance, ...] = ()


class RunnerCommit(RunnerAdvance):
    request: CommitRequest


class EvaluationRequest(Record):
    chip_id: str | None = None
    task: str | None = None
    """Accepted and ignored: each result knows its task."""
    task_ids: list[str] = Field(min_length=1, max_length=1000)
    trigger: Literal["single", "bulk"] = "bulk"
