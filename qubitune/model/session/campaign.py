"""Plans for many qubits, submitted at once under one session."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from qubitune.model.chip import Target
from qubitune.model.grant import Caller
from qubitune.model.plan import Plan
from qubitune.model.record import Number, Record

DEFAULT_PAUSE_SHARE = 0.75


class Assignment(Record):
    """Each target runs these plans in turn, and stops at the first that does not pass."""

    targets: tuple[Target, ...] = Field(min_length=1)
    plans: tuple[Plan, ...] = Field(min_length=1)


class CampaignRequest(Record):
    name: str
    assignments: tuple[Assignment, ...] = Field(min_length=1)
    pause_when_failing: Number | None = Field(default=DEFAULT_PAUSE_SHARE, gt=0, le=1)
    """The share of recently measured qubits whose failure pauses the campaign."""

    def plans_by_target(self) -> dict[str, list[Plan]]:
        plans: dict[str, list[Plan]] = {}
        for assignment in self.assignments:
            for target in assignment.targets:
                plans.setdefault(target, []).extend(assignment.plans)
        return plans

    @property
    def plans(self) -> list[Plan]:
        return [plan for assignment in self.assignments for plan in assignment.plans]


class PlanRun(NamedTuple):
    """One plan on one qubit. Its id owns a share of the budget and prefixes its keys."""

    run_id: str
    target: str
    plan: Plan


class Campaign(Record):
    campaign_id: str
    request: CampaignRequest
    submitted_by: Caller
    submitted_at: datetime
    hosted: bool = True
    """False if the submitter runs the plan runners, which then never hold the twin's clock."""
    completes_session: bool = False
    """The session was opened for this campaign, and ends once every plan has passed."""

    def runs(self) -> Iterator[PlanRun]:
        for target, plans in self.request.plans_by_target().items():
            for index, plan in enumerate(plans):
                yield PlanRun(f"{self.campaign_id}.q{target}.{index}", target, plan)
