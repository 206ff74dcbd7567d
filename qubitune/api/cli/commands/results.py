"""`qubitune results`, `result` and `tasks`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qubitune.api.cli import options, remote
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError, suggest
from qubitune.model.reading.limits import USUALLY_LISTED

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
    from qubitune.api.python.records import Records


def results(
    targets: options.Targets = None,
    task: Annotated[str | None, typer.Option(help="Only this task, such as CheckT1.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1024, help="How many.")] = USUALLY_LISTED,
    chip: options.Chip = None,
    seed: options.Seed = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """List the latest measurements, newest first, with their ids."""
    from qubitune.api.terminal.formatting import terminal
    from qubitune.api.terminal.result_tables import results_table

    with _reader(server, state, chip, seed, (), as_json) as reader:
        found = reader.results(targets or "all", task, limit)
    if as_json:
        print_json({"results": [each.to_json() for each in found]})
    elif found:
        terminal().print(results_table(found))
        say(*["These are simulated."] * found[0].simulated)
    else:
        from qubitune.tasks.catalog import load_catalog

        known = load_catalog().infos
        hint = (
            f" '{task}' is no built-in task; {suggest(task, known)}"
            if task and task not in known
            else ""
        )
        say(f"No such measurement has ended.{hint}")


def result(
    result_id: Annotated[str, typer.Argument(metavar="ID", help="From `qubitune results`.")],
    figure: Annotated[Path | None, typer.Option(help="Save its figure to this file.")] = None,
    data: Annotated[Path | None, typer.Option(help="Save its readings and axes as CSV.")] = None,
    programs: Annotated[Path | None, typer.Option(help="Save its programs as JSON.")] = None,
    refit: Annotated[bool, typer.Option("--refit", help="Fit it again with today's code.")] = False,
    tasks: options.TaskFolders = None,
    server: remote.Server = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show one measurement, save its figure, readings or programs, or fit it again."""
    from qubitune.api.results.files import save_files
    from qubitune.api.terminal.result_tables import refit_lines, result_lines

    with _reader(server, state, None, None, tasks or (), as_json) as reader:
        found = reader.result(result_id)
        again = found.refit() if refit else None
        save_files(found, again, data=data, programs=programs, figure=figure)
    if as_json:
        print_json(found.to_json() | ({"refit": again.to_json()} if again else {}))
    else:
        say(*result_lines(found), *(refit_lines(again) if again else ()))
        say(*(f"Saved {path}." for path in (data, programs, figure) if path))


def tasks(
    name: Annotated[str | None, typer.Argument(help="A task, to see all of it.")] = None,
    folders: options.TaskFolders = None,
    as_json: JsonFlag = False,
) -> None:
    """List the tasks, or show one's inputs, outputs, settings and failures."""
    from qubitune.api.terminal.formatting import terminal
    from qubitune.api.terminal.result_tables import task_table, tasks_table
    from qubitune.tasks.catalog import load_catalog

    with refusals_reported(as_json):
        infos = load_catalog([folder.expanduser() for folder in folders or ()]).infos
        if name is not None and name not in infos:
            raise BadInputError(f"no task '{name}'; {suggest(name, infos)}")
    if as_json:
        documents = {key: info.model_dump(mode="json") for key, info in infos.items()}
        print_json(documents[name] if name else {"tasks": documents})
    else:
        terminal().print(task_table(infos[name]) if name else tasks_table(infos))


@contextmanager
def _reader(
    server: str | None,
    state: Path,
    chip: str | None,
    seed: int | None,
    tasks: Sequence[Path],
    as_json: bool,
) -> Iterator["Client | Records"]:
    from qubitune.api.python.records import Records

    if remote.is_named(server):
        with remote.connected(server, state, as_json) as client:
            yield client
    else:
        with refusals_reported(as_json):
            yield Records(chip, state=state, seed=seed, task_folders=tasks)


COMMANDS = [results, result, tasks]
