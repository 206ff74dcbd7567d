"""Turns an evaluation into a decision through the task's `next_actions`, adding no judgement."""

from qubitune.graph.planner import PlanContext
from qubitune.model.knowledge import Move, NextAction
from qubitune.model.plan import DEFAULT, ESCALATE, Node
from qubitune.model.plan_state import Decision, PlannerTrace
from qubitune.model.session.evaluation import Assessment
from qubitune.model.statuses import SUCCESS, FitReliability, Transition
from qubitune.model.task_spec import RunValue


class _StopError(Exception):
    """A stop rule fired. Its arguments are the rule's name and the reason."""


class EvaluationPlanner:
    def choose_next(self, context: PlanContext) -> Decision:
        evaluation = context.outcome.evaluation
        assessment = evaluation.assessment if evaluation else None
        if evaluation is None or assessment is None:
            fate = f"{evaluation.status}: {evaluation.error}" if evaluation else "was skipped"
            reason = f"the evaluation of {context.node.task} {fate}"
            trace = PlannerTrace(rule="evaluation_failed")
            return Decision(next_node=ESCALATE, reason=reason, trace=trace)
        entry = context.tasks[context.node.task].knowledge.next_action(assessment.status)
        try:
            rule, decision = _follow(context, assessment, entry)
        except _StopError as stop:
            rule, why = stop.args
            verb = "ended in" if assessment.status == context.outcome.status else "was judged"
            seen = f"{context.node.task} {verb} {assessment.status}: {assessment.reason}"
            sentences = (seen, why, entry.note if entry else "")
            reason = " ".join(f"{text.strip().rstrip('.')}." for text in sentences if text)
            decision = Decision(next_node=ESCALATE, reason=reason)
        trace = PlannerTrace(
            rule=rule,
            evaluation_id=evaluation.evaluation_id,
            status=assessment.status,
            fit_reliability=assessment.fit_reliability,
            suggested_range=assessment.suggested_range,
        )
        return decision.model_copy(update={"trace": trace})


def _follow(
    context: PlanContext, assessment: Assessment, entry: NextAction | None
) -> tuple[str, Decision]:
    _check_history(context, assessment, may_repeat=bool(entry and entry.may_repeat))
    if entry is None:
        raise _StopError("no_entry", "Its next_actions table has no entry for that")
    if entry.action is Move.REQUEST_HUMAN:
        raise _StopError("request_human", "")
    if entry.action is Move.CONTINUE:
        if context.outcome.transition is not Transition.PASS:
            raise _StopError("rejected_candidate", f"But {context.outcome.reason}")
        return entry.action, Decision(next_node=DEFAULT)
    node = context.node if entry.task is None else context.plan.first_node_of(entry.task)
    if node is None:
        raise _StopError("no_node", f"That calls for {entry.task}, which is not in the plan")
    rounds = len(context.state.visits_to(node.id)) + (node.id == context.node.id)
    if rounds >= context.max_node_visits:
        raise _StopError("round_limit", f"Node {node.id} has had its {rounds} rounds")
    overrides, settings = _one_shot_values(context, node, assessment, entry)
    return entry.action, Decision(
        next_node=node.id,
        parameter_overrides=overrides,
        run_parameters=settings,
        reason=f"{assessment.status} calls for {node.task}",
        then_return=node.id != context.node.id,
    )


def _check_history(context: PlanContext, assessment: Assessment, may_repeat: bool) -> None:
    earlier = [
        visit.decision.trace
        for visit in context.state.visits_to(context.node.id)
        if visit.decision and visit.decision.trace
    ]
    last_statuses = [trace.status for trace in earlier[-2:]]
    if assessment.status != SUCCESS and not may_repeat and last_statuses == [assessment.status] * 2:
        raise _StopError("repeated_status", "That is three times in a row")
    reliabilities = [*(trace.fit_reliability for trace in earlier[-1:]), assessment.fit_reliability]
    if reliabilities == [FitReliability.UNRELIABLE] * 2:
        raise _StopError("unreliable_fits", "The fit was unreliable twice in a row")


def _one_shot_values(
    context: PlanContext, node: Node, assessment: Assessment, entry: NextAction
) -> tuple[dict[str, float], dict[str, RunValue]]:
    spec = context.tasks[node.task].spec
    values = dict(entry.overrides)
    if name := entry.suggested_range_parameter:
        if (span := assessment.suggested_range) is None:
            raise _StopError("no_range", f"No range was suggested for {name}")
        values[name] = span if spec.run_parameter(name) else (span[0] + span[1]) / 2
    settings = {name: value for name, value in values.items() if spec.run_parameter(name)}
    overrides = {
        name: float(value)
        for name, value in values.items()
        if name not in settings and not isinstance(value, tuple)
    }
    if violations := list(context.bounds.violations(spec, overrides, settings)):
        raise _StopError("out_of_bounds", f"Recovery is not possible: {'; '.join(violations)}")
    return overrides, settings
