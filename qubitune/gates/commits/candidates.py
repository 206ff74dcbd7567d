"""The gates between a recorded result and an acceptable value."""

from collections.abc import Mapping

from qubitune.model.errors import ConflictError
from qubitune.model.grant import Bound, SessionTerms, unphysical
from qubitune.model.knowledge import Tasks
from qubitune.model.session.action import Action, Candidate, Execution
from qubitune.model.session.result import Measured, TaskResult
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Output, RunValue, TaskSpec


def gate_result(
    terms: SessionTerms, spec: TaskSpec, action_id: str, execution: Execution, result: TaskResult
) -> tuple[Candidate, ...]:
    """One candidate for each declared output that the result has a value for."""
    candidates = []
    for name, measured in sorted(result.values.items()):
        if output := spec.output(name):
            rejection = _rejection(terms, execution, result, output, measured)
            candidates.append(
                Candidate(
                    action_id=action_id,
                    task_id=execution.task_id,
                    parameter_name=name,
                    value=measured.value,
                    error=measured.error,
                    unit=output.parameter.unit,
                    accepted=rejection is None,
                    reason=rejection or "within its bounds and quality gates",
                    provisional=output.provisional,
                )
            )
    return tuple(candidates)


def candidates_of(action: Action, tasks: Tasks) -> list[Candidate]:
    """One for every output. One that got no value is rejected and holds 0, since a client that
    finds no candidate blames the platform, and never takes its rollback branch."""
    execution, result = action.execution, action.result
    if execution is None or result is None:
        raise ConflictError(f"the action has no result: it is {action.execution_status}")
    task = tasks.get(execution.task_name)
    lacking = [
        Candidate(
            action_id=action.action_id,
            task_id=execution.task_id,
            parameter_name=output.parameter.name,
            value=0.0,
            error=0.0,
            unit=output.parameter.unit,
            accepted=False,
            reason=f"has no value: the measurement ended in {result.status}: {result.reason}",
        )
        for output in (task.spec.outputs if task else ())
        if output.parameter.name not in result.values
    ]
    return sorted([*action.candidates, *lacking], key=lambda each: each.parameter_name)


def aimed_at_gates(
    terms: SessionTerms, spec: TaskSpec, asked: Mapping[str, RunValue]
) -> dict[str, RunValue]:
    """The run parameters. A task that stopped short of the grant's R² would measure in vain."""
    settings = spec.with_defaults(asked)
    gate, aim = _quality_gates(terms, spec.name).get("r2"), spec.run_parameter("target_r2")
    if gate and gate.minimum and aim and isinstance(usual := settings.get(aim.name), int | float):
        settings[aim.name] = max(usual, min(gate.minimum, aim.maximum or 1.0))
    return settings


def output_bound(terms: SessionTerms, target: str | None, name: str) -> Bound | None:
    """Without a target, that of the grant's first qubit."""
    return terms.bounds_of(target or terms.grant.qids[0]).output_bounds.get(name)


def bound_rejection(bound: Bound | None, value: float) -> str | None:
    if bound is None:
        return "is not a parameter that the grant may write"
    violation = bound.violation(value)
    return violation and f"leaves the grant's bounds: {violation}"


def _quality_gates(terms: SessionTerms, task_name: str) -> dict[str, Bound]:
    return terms.grant.quality_gates | terms.grant.task_quality_gates.get(task_name, {})


def _rejection(
    terms: SessionTerms,
    execution: Execution,
    result: TaskResult,
    output: Output,
    measured: Measured,
) -> str | None:
    if result.status != SUCCESS:
        return f"comes from a measurement that ended in {result.status}"
    bound = output_bound(terms, execution.qid, output.parameter.name)
    if rejection := bound_rejection(bound, measured.value):
        return rejection
    if violation := unphysical(output.parameter, measured.value):
        return f"is not physical: {violation}"
    for metric, gate in _quality_gates(terms, execution.task_name).items():
        if metric not in result.metrics:
            return f"lacks the metric {metric}, which a quality gate requires"
        if violation := gate.violation(result.metrics[metric]):
            return f"fails the quality gate on {metric}: {violation}"
    return None
