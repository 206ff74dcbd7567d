"""Tells a person who gave a sweep what else a task played."""

from dataclasses import replace

from qubitune.model.task_spec import TaskSpec
from qubitune.tasks.task import Context, Finding, Rounds, Task

# These ask for a result, or hold for a whole plan. All other settings shape a sweep.
_NOT_OF_A_SWEEP = {
    "precision",
    "target_r2",
    "restless",
    "frequency_only",
    "max_fidelity_drop",
    "with_thermal",
    "recentre",
    "max_excess",
    "readout_duration",
}


def naming_rounds(task: Task, rounds_are: str) -> Task:
    """`rounds_are` completes "It played 3 rounds: "."""

    def measure(context: Context) -> Rounds:
        rounds, played = task.measure(context), 0
        try:
            work = next(rounds)
            while True:
                played += 1
                work = rounds.send((yield work))
        except StopIteration as end:
            finding: Finding = end.value
        if played > 1 and _has_given_sweep(task.spec, context):
            reason = f"{finding.reason} It played {played} rounds: {rounds_are}."
            return replace(finding, reason=reason)
        return finding

    return replace(task, measure=measure)


def _has_given_sweep(spec: TaskSpec, context: Context) -> bool:
    return any(
        context.run_parameters.get(each.name) != each.default
        for each in spec.run_parameters
        if each.name not in _NOT_OF_A_SWEEP
    )
