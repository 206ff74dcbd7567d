"""Measurements and tasks, for a terminal."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.table import Table

from qubitune.api.terminal.formatting import labelled, plain_table, target_heading
from qubitune.model.knowledge import TaskInfo, Tasks
from qubitune.model.session.action import ResultRecord
from qubitune.model.task_spec import Input, RunParameter
from qubitune.model.text.notation import with_error

if TYPE_CHECKING:
    from qubitune.api.results.refitted import Refit


def results_table(results: Sequence[ResultRecord]) -> Table:
    subject = target_heading(each.qubit for each in results)
    table = plain_table(["id", "when (UTC)", subject, "task", "status"])
    for each in results:
        status = each.status + " (rejected)" * bool(each.objection)
        table.add_row(each.id, f"{each.ended_at:%Y-%m-%d %H:%M:%S}", each.qubit, each.task, status)
    return table


def result_lines(result: ResultRecord) -> Iterator[str]:
    yield result.headline
    for each in result.candidates:
        value = with_error(each.value, each.error)
        yield f"  {each.parameter_name} {value} {each.unit}  {result.fate_of(each)}".rstrip()


def refit_lines(refit: "Refit") -> Iterator[str]:
    yield refit.headline
    for name, today, recorded in refit.rows():
        yield f"  {name} {today or 'none'}  (recorded: {recorded or 'none'})"


def tasks_table(tasks: Tasks) -> Table:
    table = plain_table(["task", "on a", "chip time", "measures"])
    for name, task in tasks.items():
        outputs = ", ".join(each.parameter.name for each in task.spec.outputs)
        table.add_row(name, task.spec.target, f"{task.spec.typical_chip_seconds:.1f} s", outputs)
    return table


def task_table(task: TaskInfo) -> Table:
    spec = task.spec
    return labelled(
        {
            "Task": spec.name + ", on a coupling" * (spec.target == "coupling"),
            "Reads": map(_input, spec.inputs),
            "Of each qubit": map(_input, spec.qubit_inputs),
            "Measures": (
                f"{each.parameter.name} {each.parameter.unit}".rstrip()
                + " (provisional: never committed)" * each.provisional
                for each in spec.outputs
            ),
            "Settings": map(_setting, spec.run_parameters),
            "Failures": (f"{status}: {look}" for status, look in task.knowledge.failures.items()),
            "Chip time": f"about {spec.typical_chip_seconds:.1f} s, "
            f"and at most {spec.max_chip_seconds:g} s",
        }
    )


def _input(read: Input) -> str:
    return read.parameter.name + " (optional)" * (not read.required)


def _setting(setting: RunParameter) -> str:
    default = "" if setting.default is None else f", default {json.dumps(setting.default)}"
    return f"{setting.name} ({setting.kind}{default}): {setting.description}"
