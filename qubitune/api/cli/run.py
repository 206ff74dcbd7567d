"""`qubitune run`."""

import signal
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import (
    EXIT_INTERRUPTED,
    EXIT_NEEDS_A_PERSON,
    JsonFlag,
    print_json,
    refusals_reported,
)
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.lab import Lab


def run(
    plan: Annotated[str | None, typer.Argument(help=options.PLAN_HELP, show_default=False)] = None,
    chip: options.Chip = None,
    targets: options.Targets = None,
    seed: options.Seed = None,
    faults: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of a twin's qubits given a fault.")
    ] = None,
    fault: Annotated[
        list[str] | None, typer.Option(help="Place a fault on a twin, such as 7:detuned=15MHz.")
    ] = None,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    raw_data: options.RawData = None,
    ray_address: options.RayAddress = None,
    tasks: options.TaskFolders = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume", help="Go on with the latest campaign; stopped --targets run again too."
        ),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Approve the grant without asking.")
    ] = False,
    runner_actors: Annotated[
        int | None, typer.Option(min=1, help="How many processes the plan runners share.")
    ] = None,
    time_scale: Annotated[
        float | None,
        typer.Option(help="A twin's jobs really take this many times their chip time."),
    ] = None,
    ray: Annotated[bool, typer.Option(help="Run on Ray, or all in this process.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate: run a plan on every selected qubit, in parallel, and commit what passes."""
    from qubitune.api.cli.validate import open_lab
    from qubitune.api.tables import print_report, terminal

    settings: dict[str, Any] = {
        "state": state,
        "store": store,
        "raw_data": raw_data,
        "ray_address": ray_address,
        "runner_actors": runner_actors,
        "time_scale": time_scale,
        "use_ray": ray,
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with refusals_reported(as_json):
            if resume:
                with lab_of_latest_campaign(chip, seed, settings) as lab:
                    report = lab.resume(targets or None)
            elif plan is None or chip is None:
                raise BadInputError("name a plan and a chip: qubitune run tuneup --chip twin-16")
            else:
                twin = {"seed": seed, "faults": faults, "placed_faults": fault or ()}
                with open_lab(plan, chip, tasks or (), **twin, **settings) as lab:
                    report = lab.run(plan, targets or None, yes=yes)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. To go on: qubitune run --resume --state {state}", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, terminal())
    if report.needs_a_person:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def lab_of_latest_campaign(chip: str | None, seed: int | None, settings: dict[str, Any]) -> "Lab":
    """With the chip and the tasks as they were when the campaign began."""
    from qubitune.api.lab import Lab
    from qubitune.api.records import latest_campaign
    from qubitune.ledger.storage import Storage
    from qubitune.ledger.streams import chip_of

    storage = Storage.at(settings["state"], settings.get("store"))
    with closing(storage.open_to_read()) as ledger:
        entry = latest_campaign(ledger, storage, chip, seed)
        return Lab(chip_of(ledger, entry), task_folders=entry.task_folders, **settings)


COMMANDS = [run]
