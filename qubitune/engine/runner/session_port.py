"""All that a plan runner can ask of a session, wherever either of them runs."""

from collections.abc import Sequence
from typing import Protocol

from qubitune.model.grant import Bounds, Caller
from qubitune.model.plan import Plan
from qubitune.model.plan_state import Advance, PlanState
from qubitune.model.record import Record
from qubitune.model.session.action import Action, Proposal
from qubitune.model.session.commit import Commit, CommitRequest
from qubitune.model.session.evaluation import Evaluation


class RunBrief(Record):
    run_id: str
    plan: Plan
    state: PlanState


class TargetBrief(Record):
    """What a runner needs to take one qubit's plans up where they stand."""

    target: str
    runs: tuple[RunBrief, ...]
    bounds: Bounds
    max_rounds: int
    target_version: int


class StepRequest(Record):
    run_id: str
    advances: tuple[Advance, ...] = ()
    """The plan's moves since its last request, recorded first. This saves a call for each."""
    proposal: Proposal
    reconfigure: bool = False
    evaluate: bool = False
    timeout_s: float


class StepReport(Record):
    action: Action
    evaluation: Evaluation | None = None
    target_version: int


class SessionPort(Protocol):
    async def brief(
        self, campaign_id: str, targets: Sequence[str], caller: Caller
    ) -> list[TargetBrief]: ...

    async def step(self, request: StepRequest, caller: Caller) -> StepReport:
        """Proposes, dispatches, and waits for the gated result and its evaluation."""

    async def commit(
        self, run_id: str, advances: Sequence[Advance], request: CommitRequest, caller: Caller
    ) -> Commit: ...

    async def advance(self, run_id: str, advances: Sequence[Advance], caller: Caller) -> None: ...

    async def target_version(self, target: str) -> int: ...
