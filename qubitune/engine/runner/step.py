"""The step runner's rule: which of the four transitions one measurement amounts to."""

from collections.abc import Sequence

from qubitune.engine.runner.session_port import StepReport
from qubitune.model.plan_state import StepOutcome
from qubitune.model.session.action import Action
from qubitune.model.statuses import (
    SUCCESS,
    ActionDecision,
    ExecutionStatus,
    FailureClass,
    Transition,
)


def step_outcome(report: StepReport, wanted: Sequence[str]) -> StepOutcome:
    """A step passes only if every candidate in `wanted` is accepted."""
    action, execution, result = report.action, report.action.execution, report.action.result
    transition, reason, failure_class = _judge(action, wanted)
    return StepOutcome(
        transition=transition,
        reason=reason,
        action_id=action.action_id,
        operation_id=execution.operation_id if execution else None,
        task_id=execution.task_id if execution else None,
        status=result.status if result else None,
        failure_class=failure_class,
        candidates=action.candidates,
        evaluation=report.evaluation,
    )


def _judge(action: Action, wanted: Sequence[str]) -> tuple[Transition, str, FailureClass | None]:
    task, result = action.proposal.task_name, action.result
    if action.decision is ActionDecision.REJECTED:
        return Transition.HUMAN_ESCALATION, f"{task} was rejected: {action.reason}", None
    if action.is_declined:
        return Transition.HUMAN_ESCALATION, f"{task} was declined by {action.veto}", None
    if action.execution_status is not ExecutionStatus.COMPLETED or result is None:
        timed_out = action.execution_status.in_flight
        fate = "timed out" if timed_out else f"{action.execution_status}: {action.execution_error}"
        return Transition.RETRY, f"{task} {fate}", FailureClass.PLATFORM_ERROR
    if result.status != SUCCESS:
        reason = f"{task} ended in {result.status}: {result.reason}"
        return Transition.ROLLBACK, reason, result.failure_class
    candidates = {candidate.parameter_name: candidate for candidate in action.candidates}
    rejections = [
        f"{name} {candidates[name].reason}" if name in candidates else f"it gave no {name}"
        for name in wanted
        if name not in candidates or not candidates[name].accepted
    ]
    if action.veto:
        rejections.append(f"it was vetoed by {action.veto}")
    if rejections:
        return Transition.ROLLBACK, "; ".join(rejections), FailureClass.MEASUREMENT_FAILURE
    return Transition.PASS, result.reason, None
