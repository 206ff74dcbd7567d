"""What the watch learns from a finished measurement or recovery, and what it commits."""

from qubitune.engine.watch.tracker import Tracker
from qubitune.engine.watch.watch_session import WatchSession
from qubitune.model.errors import ConflictError
from qubitune.model.session.action import Action
from qubitune.model.session.report import QubitReport
from qubitune.model.session.result import Measured
from qubitune.model.statuses import (
    SUCCESS,
    CommitStatus,
    ExecutionStatus,
    FailureClass,
    PlatformStatus,
    Transition,
)
from qubitune.watch import learning
from qubitune.watch.needs import Need
from qubitune.watch.steps import STEP_OF, Step, key_of


def take_probe(tracker: Tracker, step: Step, action: Action, now_s: float) -> None:
    if (read := _values_of(tracker, step, action, now_s)) is not None:
        target = action.proposal.qid or ""
        tracker.remember(target, learning.after_probe(tracker.facts[target], read, now_s))


async def take_measurement(
    tracker: Tracker, session: WatchSession, need: Need, action: Action, now_s: float
) -> bool:
    """Whether it committed."""
    target, step = need.target, need.step
    if (measured := _values_of(tracker, step, action, now_s)) is None:
        return False
    assert action.execution
    facts = tracker.facts[target]
    about = {"target": target, "task": step.task, "result_id": action.execution.task_id}
    if learning.is_false_alarm(facts, step, measured, now_s):
        tracker.remember(target, learning.after_false_alarm(facts, step, measured, now_s))
        reason = f"{need.reason}, but a full measurement finds no such move"
        tracker.note("confirmed", now_s, reason=reason, **about)
        return False
    try:
        commit = await session.commit(action, [n for n in measured if n not in step.leaves])
    except ConflictError:  # An operator came between. It is still needed, and is tried again.
        return False
    if commit.status is CommitStatus.FAILED:
        _fail(tracker, step, action, commit.refusal, False, now_s)
        return False
    written = {name: measured[name].value for name in step.parameters}
    tracker.remember(target, learning.after_commit(facts, step, written))
    before = {name: facts.numbers[name] for name in written if name in facts.numbers}
    changes = {"commit_ids": (commit.commit_id,), "before": before, "after": written}
    tracker.note("recalibrated", now_s, reason=need.reason, **about, **changes)
    return True


def take_recovery(tracker: Tracker, need: Need, report: QubitReport, now_s: float) -> None:
    facts, plan = tracker.facts[need.target], need.step.recovery
    failure = "" if report.transition is Transition.PASS else report.reason
    memory = learning.after_recovery(facts.memory, plan, failure, now_s)
    seconds = sum(end_s - start_s for start_s, end_s in report.jobs)
    tracker.remember(need.target, learning.with_cost(memory, plan, seconds))
    about = {"target": need.target, "task": f"the plan {plan}"}
    if report.commit_ids:
        after = {name: value for name, value in report.committed.items() if name in STEP_OF}
        before = {name: facts.numbers[name] for name in after if name in facts.numbers}
        changes = {"commit_ids": tuple(report.commit_ids), "before": before, "after": after}
        tracker.note("recalibrated", now_s, reason=need.reason, **about, **changes)
    if failure and not facts.memory.defect_is_failure:
        tracker.note("failed", now_s, reason=failure, **about)


def _values_of(
    tracker: Tracker, step: Step, action: Action, now_s: float
) -> dict[str, Measured] | None:
    """Those that the gates accept. None if it failed, or was cut off."""
    target, result = action.proposal.qid or "", action.result
    if action.execution_status is ExecutionStatus.CANCELLED:
        return None
    if action.execution is None:  # It takes no time, so without a pause it would be tried for ever.
        _fail(tracker, step, action, f"{step.task} could not start: {action.reason}", False, now_s)
        return None
    tracker.note_reading(action, now_s)
    seconds = sum(job.seconds for job in action.own_jobs)
    if result and result.status == PlatformStatus.OUT_OF_CHIP_TIME:
        seconds = 2 * action.execution.chip_seconds_allowed
    if result and result.status in (SUCCESS, PlatformStatus.OUT_OF_CHIP_TIME):
        memory = learning.with_cost(tracker.facts[target].memory, key_of(step), seconds)
        tracker.remember(target, memory)
    if result is None or result.status != SUCCESS:
        escalates = bool(result and result.failure_class is FailureClass.MEASUREMENT_FAILURE)
        reason = result.reason if result else action.execution_error or "it gave no result"
        _fail(tracker, step, action, reason, escalates, now_s)
        return None
    measured = {c.parameter_name: result.values[c.parameter_name] for c in action.candidates}
    refused = {c.parameter_name: c.reason for c in action.candidates if not c.accepted}
    unread = "could not be measured" if step.parameters else "is too far off for a probe to read"
    for name in step.parameters or tracker.facts[target].probed:
        if name in refused or name not in measured:
            reason = f"{name} {refused.get(name, unread)}"
            _fail(tracker, step, action, reason, True, now_s)
            return None
    return {name: each for name, each in measured.items() if name not in refused}


def _fail(
    tracker: Tracker, step: Step, action: Action, reason: str, escalates: bool, now_s: float
) -> None:
    target = action.proposal.qid or ""
    memory = tracker.facts[target].memory
    tracker.remember(target, learning.after_failure(memory, step, reason, escalates, now_s))
    # A known defect is reported once. Each look at it stays among the target's readings.
    if not memory.defect_is_failure:
        result_id = action.execution.task_id if action.execution else None
        about = {"target": target, "task": step.task, "result_id": result_id}
        tracker.note("failed", now_s, reason=reason, **about)
