"""Where each plan of a campaign stands."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import sub

from qubitune.model.chip import is_coupling, qubits_of
from qubitune.model.plan import Plan
from qubitune.model.plan_state import Cursor, PlanState
from qubitune.model.session.campaign import Campaign
from qubitune.model.statuses import CampaignStatus, FailureClass, Transition

# Fewer qubits than this failing together says nothing about the fridge.
_FEWEST_FOR_A_PAUSE = 8
PLATFORM = "qubitune"
"""Signs what no person asked for."""


@dataclass
class RunState:
    run_id: str
    campaign_id: str
    target: str
    plan: Plan
    state: PlanState
    commit_ids: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        ending = self.state.cursor.ending
        return ending is not None and ending.transition is Transition.PASS

    def is_left_out(self, state: PlanState) -> bool:
        """Its `minimums` kept it from starting, which is no failure and raises no question."""
        ending = state.cursor.ending if self.plan.minimums and not state.counted_visits else None
        return ending is not None and ending.failure_class is FailureClass.MISSING_PREREQUISITE

    @property
    def nodes_passed(self) -> int:
        return len({v.node_id for v in self.state.visits if v.transition is Transition.PASS})


class CampaignState:
    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.status = CampaignStatus.RUNNING
        self.status_reason = self.status_set_by = ""
        self.status_changes = 0
        self.failed_together: list[str] = []
        """The qubits whose failures paused the campaign. They go on with it."""
        self.runs: dict[str, list[RunState]] = {}
        for run_id, target, plan in campaign.runs():
            start = PlanState(cursor=Cursor(node_id=plan.after_pass(None)))
            run = RunState(run_id, campaign.campaign_id, target, plan, start)
            self.runs.setdefault(target, []).append(run)
        self.unfinished = set(self.runs)
        self.couplings_of: dict[str, list[str]] = {}
        """By qubit, its couplings in this campaign."""
        self.coupling_count = sum(map(is_coupling, self.runs))
        for coupling in filter(is_coupling, self.runs):
            for qubit in qubits_of(coupling):
                self.couplings_of.setdefault(qubit, []).append(coupling)
        self.cut_short: frozenset[str] = frozenset()
        """The qubits that were unfinished when the campaign was cancelled."""
        # Start, end, start, end and so on, of the stretches in which any job played.
        self._playing_edges_s: list[float] = []
        # The most recently measured qubits, oldest first, with their failures in a row.
        self._recent: dict[str, int] = {}

    @property
    def first_job_s(self) -> float:
        return self._playing_edges_s[0] if self._playing_edges_s else 0.0

    @property
    def chip_seconds(self) -> float:
        return self._playing_edges_s[-1] - self.first_job_s if self._playing_edges_s else 0.0

    @property
    def played_seconds(self) -> float:
        return sum(map(sub, self._playing_edges_s[1::2], self._playing_edges_s[::2]), 0.0)

    @property
    def is_paused_on_request(self) -> bool:
        return self.status is CampaignStatus.PAUSED and self.status_set_by != PLATFORM

    def current_run(self, target: str) -> RunState:
        """The first plan that has not passed, or else the last."""
        runs = self.runs[target]
        return next((run for run in runs if not run.passed), runs[-1])

    def stopped_run(self, target: str) -> RunState | None:
        """The target's plan that ended without passing, if one has."""
        run = self.current_run(target)
        return run if run.state.cursor.ending and not run.passed else None

    def waits_for_qubits(self, target: str) -> bool:
        return is_coupling(target) and not self.unfinished.isdisjoint(qubits_of(target))

    def is_skipped(self, target: str) -> bool:
        """A coupling that stopped before its plan began, for the sake of a qubit."""
        run = self.stopped_run(target) if is_coupling(target) else None
        ending = run.state.cursor.ending if run and not run.state.counted_visits else None
        return ending is not None and ending.failure_class is FailureClass.MISSING_PREREQUISITE

    def with_skipped(self, targets: Iterable[str]) -> list[str]:
        """A qubit that goes on takes with it the couplings that were skipped for its sake."""
        chosen = dict.fromkeys(targets)
        around = (each for target in chosen for each in self.couplings_of.get(target, ()))
        return list(chosen | dict.fromkeys(filter(self.is_skipped, around)))

    def set_status(self, status: CampaignStatus, reason: str, by: str) -> None:
        if status is not CampaignStatus.PAUSED:
            self.failed_together = []
        elif by == PLATFORM:
            self.failed_together = [target for target, streak in self._recent.items() if streak]
        if status is CampaignStatus.CANCELLED:
            self.cut_short = frozenset(self.unfinished)
        self.status, self.status_reason, self.status_set_by = status, reason, by
        self.status_changes += 1
        self._recent.clear()

    def note_job(self, start_s: float, end_s: float) -> None:
        edges = self._playing_edges_s
        first, last = bisect_left(edges, start_s), bisect_right(edges, end_s)
        # An odd position is inside a stretch, whose own edge then stays.
        edges[first:last] = [edge for edge, at in ((start_s, first), (end_s, last)) if at % 2 == 0]

    def note_measurement(self, target: str, failed: bool) -> None:
        earlier = self._recent.pop(target, 0)
        self._recent[target] = earlier + 1 if failed else 0

    def mass_failure(self) -> str | None:
        """Why to pause, if many qubits have failed and then failed to recover.

        One failure each is not enough: after a warm-up every qubit may need its recovery node.
        """
        share = self.campaign.request.pause_when_failing
        # A coupling is measured only once its qubits have passed, so it cannot make up the number.
        count = len(self.runs) - self.coupling_count or self.coupling_count
        if share is None or count < _FEWEST_FOR_A_PAUSE:
            return None
        window = min(count, max(16, count // 2))
        streaks = list(self._recent.values())[-window:]
        failing = sum(streak >= 2 for streak in streaks)
        if failing < share * window:
            return None
        what = "targets" if self.coupling_count else "qubits"
        return (
            f"{failing} of the last {len(streaks)} {what} measured failed twice in a row. "
            "Check the fridge, the amplifiers and the instruments, then resume"
        )
