"""What the end of a plan says about a qubit's failures and stored values."""

import math
from collections.abc import Iterator
from datetime import datetime

from qubitune.gates.state.campaign import RunState
from qubitune.gates.state.session import SessionState
from qubitune.model.parameters import READOUT_AMPLITUDE, READOUT_FREQUENCY
from qubitune.model.plan import Plan
from qubitune.model.plan_state import Advance, PlanState, Visit
from qubitune.model.statuses import CampaignStatus, FailureClass, Transition
from qubitune.model.values.stored import Calibration, Cause, Failure, Mark

# Chance parts two honest measurements this far once in 16,000 times.
_CONTRADICTION_SIGMAS = 4.0


def values_after_plan(
    state: SessionState, run: RunState, last: Advance, stored: Calibration, by: str, now: datetime
) -> Calibration | None:
    """The new record, if a failure or a mark changes. No number ever changes here."""
    ended, ending = run.state.after(last), last.cursor.ending
    assert ending
    if run.is_left_out(ended):
        return None
    latest = list({visit.node_id: visit for visit in ended.visits}.values())
    failures = [f for f in stored.failures if not any(_ends(f, v, state) for v in latest)]
    reasons: dict[str, str] = {}
    has_stopped = ending.transition is not Transition.PASS
    has_failed = (
        has_stopped and state.campaigns[run.campaign_id].status is not CampaignStatus.CANCELLED
    )
    # Only a failed measurement says anything about the qubit; the platform's failures do not.
    if has_failed and ending.failure_class is FailureClass.MEASUREMENT_FAILURE:
        reasons |= _unconfirmed(run.plan, latest, stored, state)
    # A plan that passes may have been meant only to look, but a recovery shows that it was lost.
    recoveries = {node.id for node in run.plan.nodes if node.recovery}
    telling = [visit for visit in ended.visits if has_stopped or visit.node_id in recoveries]
    reasons |= _contradicted(telling, ended, stored, state)
    if has_failed:
        new = _what_failed(run.plan, ended, ending.reason, stored.revision + 1)
        failures = [f for f in failures if (f.task, f.parameters) != (new.task, new.parameters)]
        failures.append(new)
    if not reasons and tuple(failures) == stored.failures:
        return None
    marks = {name: Mark(cause="failure", reason=why, at=now) for name, why in reasons.items()}
    cause: Cause = "failure" if has_failed or marks else "recovery"
    why = ending.reason if has_stopped else "; ".join(map(" ".join, reasons.items()))
    return stored.next(cause, by, now, kept=stored.marked(marks), failures=failures, reason=why)


def _ends(failure: Failure, visit: Visit, state: SessionState) -> bool:
    action = state.actions.get(visit.action_id or "")
    return (
        visit.transition is Transition.PASS
        and action is not None
        and action.execution is not None
        and action.execution.task_name == failure.task
        and action.execution.stored_revision >= failure.revision
        and {each.parameter_name for each in visit.carried} >= set(failure.parameters)
    )


def _what_failed(plan: Plan, ended: PlanState, reason: str, revision: int) -> Failure:
    """The node that the plan was trying to get past, and not the recovery that it called for."""
    passed = {visit.node_id: visit.transition is Transition.PASS for visit in ended.visits}
    failed = [visit.node_id for visit in reversed(ended.visits) if not passed[visit.node_id]]
    suspects = (*ended.cursor.returns, ended.cursor.node_id, *failed)
    nodes = [node for node in map(plan.node, suspects) if node]
    if node := min(nodes, key=lambda n: (n.recovery, n.id not in failed), default=None):
        return Failure(task=node.task, parameters=node.candidates, reason=reason, revision=revision)
    # What only a recovery gave, a run without trouble would never give again.
    usual = {name for node in plan.nodes if not node.recovery for name in node.candidates}
    names = tuple(n for n, found in ended.carried.items() if n in usual and not found.provisional)
    return Failure(parameters=names, reason=reason, revision=revision)


def _unconfirmed(
    plan: Plan, latest: list[Visit], stored: Calibration, state: SessionState
) -> Iterator[tuple[str, str]]:
    """The older values that the failed nodes were to measure."""
    for visit in latest:
        if visit.transition is Transition.ROLLBACK and (node := plan.node(visit.node_id)):
            for name in node.candidates:
                if name in stored.values and stored.values[name].session_id not in state.lineage:
                    yield name, f"could not be measured again: {node.task} failed"


def _contradicted(
    visits: list[Visit], ended: PlanState, stored: Calibration, state: SessionState
) -> Iterator[tuple[str, str]]:
    """The stored values that these visits found to be otherwise, and the plan did not replace."""
    action_ids = {visit.action_id for visit in visits}
    for name, found in ended.carried.items():
        if found.action_id not in action_ids or _is_another_choice(name, found.value, stored):
            continue
        execution, old = state.actions[found.action_id].execution, stored.values.get(name)
        if old and execution and found.error and old.revision <= execution.stored_revision:
            sigma = math.hypot(found.error, old.error or 0.0)
            if abs(found.value - old.value) > _CONTRADICTION_SIGMAS * sigma:
                yield name, f"was measured as {found.value:.7g} by a plan that did not store it"


def _is_another_choice(name: str, found: float, stored: Calibration) -> bool:
    """Many readouts work, and the best is not the one that a search starts with."""
    if name == READOUT_FREQUENCY.name:
        return not READOUT_FREQUENCY.is_large_move(stored.numbers.get(name, found), found)
    return name == READOUT_AMPLITUDE.name
