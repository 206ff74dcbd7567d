"""What a session sends to a task worker, and what comes back."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from qubitune.graph.scheduling.joining import Stage
from qubitune.model.chip import FluxRange, target_label
from qubitune.model.crosstalk import Tolerated
from qubitune.model.grant import Bound
from qubitune.model.session.action import Execution
from qubitune.model.session.result import JobRecord, TaskResult
from qubitune.model.statuses import ExecutionStatus

_MOST_OVERRUN = 2.0


class Order(NamedTuple):
    session_id: str
    execution: Execution
    expires_at: datetime
    runner: str | None
    """The hosted runner that waits for this."""
    remaining_s: float
    """An estimate of the hardware time that the qubit still needs, this action included."""
    may_retune: bool = False
    output_bounds: Mapping[str, Bound] = {}
    campaign_id: str | None = None
    tolerated: Tolerated = {}
    usual_s: float = 0.0
    """The part of `remaining_s` that is this action's."""
    flux_range: FluxRange | None = None
    """The grant's."""

    def seconds_left(self, used_s: float, job_s: float) -> float:
        """It ranks the job. A joined qubit whose action runs long keeps the rank of those that
        follow, since once it is left behind it plays each of them alone."""
        later_s = self.remaining_s - self.usual_s if self.execution.may_join else 0.0
        return max(self.remaining_s - used_s, later_s + job_s)

    def stage(self, used_s: float) -> Stage | None:
        """None unless others may wait for the action: not once it has run far beyond the usual."""
        if not (self.runner and self.execution.may_join) or used_s > _MOST_OVERRUN * self.usual_s:
            return None
        return Stage(round(self.remaining_s, 6), round(self.remaining_s - self.usual_s, 6))

    @property
    def label(self) -> str:
        return f"{target_label(self.execution.qid)} {self.execution.task_name}"


class Delivery(NamedTuple):
    status: ExecutionStatus
    jobs: tuple[JobRecord, ...] = ()
    result: TaskResult | None = None
    error: str | None = None


def job_id(operation_id: str, round_index: int) -> str:
    return f"{operation_id}/{round_index}"


def runner_of(session_id: str, target: str) -> str:
    return f"{session_id}/{target}"
