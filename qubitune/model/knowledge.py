"""What a `task.md` says: a task's statuses, and what to do after each."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from qubitune.model.parameters import OF_COUPLINGS, PARAMETERS, Parameter
from qubitune.model.record import Record
from qubitune.model.statuses import PlatformStatus
from qubitune.model.task_spec import RunValue, TaskSpec


class Move(StrEnum):
    CONTINUE = "continue"
    RETRY = "retry"
    RUN_TASK = "run_task"
    REQUEST_HUMAN = "request_human"


class NextAction(Record):
    action: Move
    task: str | None = None
    overrides: dict[str, RunValue] = {}
    """Inputs or run parameters, for the next visit only."""
    suggested_range_parameter: str | None = None
    """An input takes the middle of the suggested range; a run parameter takes the range."""
    may_repeat: bool = False
    """Each try is a new one, so the third such failure in a row does not stop the plan."""
    note: str = ""

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        if (self.action is Move.RUN_TASK) != (self.task is not None):
            raise ValueError("`task` goes with `action: run_task`, and only with it")
        measures_next = self.action in (Move.RETRY, Move.RUN_TASK)
        if not measures_next and (self.overrides or self.suggested_range_parameter):
            raise ValueError(f"overrides need retry or run_task, not {self.action}")
        return self


def _ask(note: str) -> NextAction:
    return NextAction(action=Move.REQUEST_HUMAN, note=note)


PLATFORM_ACTIONS: Mapping[str, NextAction] = {
    PlatformStatus.INSTRUMENT_ERROR: NextAction(
        action=Move.RETRY, note="Check the instruments and their connections."
    ),
    PlatformStatus.MISSING_PREREQUISITE: _ask("Run the task that provides it first."),
    PlatformStatus.OUT_OF_CHIP_TIME: _ask(
        "Ask for fewer shots. More chip time in the grant helps only up to the task's own cap."
    ),
    PlatformStatus.TASK_ERROR: _ask("Check the task's settings; if they are sound, its code."),
}


class Knowledge(Record):
    name: str
    category: str = ""
    failures: dict[str, str]
    """What each failure status looks like."""
    next_actions: dict[str, NextAction]
    text: str
    sha256: str

    def next_action(self, status: str) -> NextAction | None:
        return self.next_actions.get(status) or PLATFORM_ACTIONS.get(status)


class TaskInfo(Record):
    spec: TaskSpec
    knowledge: Knowledge


Tasks = Mapping[str, TaskInfo]


def known_parameters(tasks: Tasks) -> dict[str, Parameter]:
    """The built-in ones, and those that a lab's tasks declare."""
    specs = [task.spec for task in tasks.values()]
    declared = [item.parameter for spec in specs for item in spec.inputs]
    declared += [item.parameter for spec in specs for item in spec.outputs]
    return PARAMETERS | {parameter.name: parameter for parameter in declared}


def coupling_parameters(tasks: Tasks) -> frozenset[str]:
    """The names of those that belong to a coupling and not to a qubit."""
    specs = (task.spec for task in tasks.values() if task.spec.target == "coupling")
    return OF_COUPLINGS | {item.parameter.name for spec in specs for item in spec.outputs}
