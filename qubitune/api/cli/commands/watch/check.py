"""`qubitune check`."""

import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from qubitune.api.cli import options, remote
from qubitune.api.cli.commands.watch.served import refuse_local_options
from qubitune.api.cli.output import EXIT_NEEDS_A_PERSON, JsonFlag, print_json, refusals_reported
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab
    from qubitune.model.watch.report import CheckReport


def check(
    chip: options.Chip = None,
    targets: options.Targets = None,
    spec: options.Spec = None,
    server: remote.Server = None,
    seed: options.Seed = None,
    faults: options.Faults = None,
    fault: options.PlacedFaults = None,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    ray_address: options.RayAddress = None,
    tasks: options.TaskFolders = None,
    ray: options.RayUnlessTwin = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which targets meet the spec, in a few seconds of chip time. It writes no value."""
    places = {"store": store, "ray_address": ray_address, "use_ray": ray}
    with refusals_reported(as_json), redirect_stdout(sys.stderr):
        if is_served := remote.has_server(server, state):
            refuse_local_options(seed=seed, faults=faults, fault=fault, tasks=tasks)
        else:
            with lab_as_recorded(chip, seed, faults, fault, state, tasks, **places) as lab:
                report = lab.check(targets or None, spec=spec, quiet=False)
    if is_served:
        with remote.connected_to(server, state, chip, as_json) as client:
            report = client.check(targets or None, spec=spec)
    show_verdicts(report, as_json, needs_a_person=bool(report.out_of_spec))


def show_verdicts(report: "CheckReport", as_json: bool, needs_a_person: bool) -> None:
    from qubitune.api.terminal.formatting import terminal
    from qubitune.api.terminal.watch_tables import print_verdicts

    if as_json:
        print_json(report.to_json())
    else:
        print_verdicts(report, terminal())
    if needs_a_person:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def lab_as_recorded(
    chip: str | None,
    seed: int | None,
    faults: float | None,
    placed: Sequence[str] | None,
    state: Path,
    task_folders: Sequence[Path] | None,
    **settings: Any,
) -> "Lab":
    """The chip as it was last run, with the same tasks and a twin's same faults, unless told."""
    from qubitune.api.python.lab import Lab
    from qubitune.api.setup.recorded_chips import last_task_folders, recorded_chips
    from qubitune.ledger.storage import Storage

    storage, source, twin = Storage.at(state, settings["store"]), None, {}
    folders: Sequence[str | Path] = task_folders or ()
    with suppress(BadInputError), closing(storage.open_to_read()) as ledger:
        hardware_id, source, _ = recorded_chips(ledger, storage, chip, seed)[0]
        folders = folders or last_task_folders(ledger, hardware_id)
        twin = dict(source.backend.options) if source.backend.name == "twin" else {}
    if (named := chip or source) is None:
        raise BadInputError(f"{storage.directory} holds no chip; give --state or --chip")
    # A qubit has one fault, so a new one takes the place of its earlier one alone.
    by_target = {
        each.partition(":")[0]: each for each in (*twin.get("placed_faults", ()), *(placed or ()))
    }
    return Lab(
        named,
        state=state,
        seed=twin.get("seed") if seed is None else seed,
        faults=twin.get("faults") if faults is None else faults,
        placed_faults=list(by_target.values()),
        task_folders=folders,
        **settings,
    )


COMMANDS = [check]
