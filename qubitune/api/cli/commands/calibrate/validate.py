"""`qubitune validate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError, Problem

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab


def validate(
    plan: Annotated[str, typer.Argument(help=options.PLAN_HELP, show_default=False)],
    chip: options.Chip = None,
    targets: options.Targets = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    tasks: options.TaskFolders = None,
    join: options.Join = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a plan without running it. With --chip, also show its grant and estimate."""
    from qubitune.api.terminal.formatting import NOTHING_TO_DO, terminal
    from qubitune.api.terminal.tables import grant_table

    with refusals_reported(as_json):
        if chip is None and (targets or seed is not None):
            raise BadInputError("--targets and --seed need --chip")
        if chip is None:
            if problems := _plan_problems(plan, tasks or ()):
                raise BadInputError(problems)
            prepared, verdict = (
                None,
                "The plan is sound. Add --chip to check its qubits and inputs.",
            )
        else:
            lab = open_lab(plan, chip, tasks or (), seed=seed, state=state, join=join)
            prepared = lab.prepare(plan, targets or None)
            verdict = "The plan is valid." if prepared else NOTHING_TO_DO
            if prepared and not as_json:
                terminal().print(grant_table(prepared, lab.chip, lab.simulated))
    if as_json:
        print_json({"valid": True, "problems": [], **(prepared.to_json() if prepared else {})})
    else:
        say(verdict)


def open_lab(plan: str, chip: str, task_folders: Sequence[Path], **settings: Any) -> "Lab":
    """If the chip is refused, the same message lists the plan's problems too."""
    from qubitune.api.python.lab import Lab

    try:
        return Lab(chip, task_folders=task_folders, **settings)
    except BadInputError as error:
        problems = dict.fromkeys([*error.problems, *_plan_problems(plan, task_folders)])
        raise BadInputError(list(problems)) from None


def _plan_problems(plan: str, task_folders: Sequence[Path]) -> list[Problem]:
    from qubitune.api.setup.plan_file import PlanFile
    from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS
    from qubitune.tasks.catalog import load_catalog

    try:
        folders = [folder.expanduser().absolute() for folder in task_folders]
        return PlanFile(plan, load_catalog(folders).infos, BUILT_IN_PLANNERS).problems
    except BadInputError as error:
        return error.problems


COMMANDS = [validate]
