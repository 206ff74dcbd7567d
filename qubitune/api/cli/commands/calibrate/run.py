"""`qubitune run`."""

import signal
import sys
from contextlib import closing, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import model_options, options
from qubitune.api.cli.advice import command
from qubitune.api.cli.output import (
    EXIT_INTERRUPTED,
    EXIT_NEEDS_A_PERSON,
    JsonFlag,
    print_json,
    refusals_reported,
)
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab


def run(
    plan: Annotated[str | None, typer.Argument(help=options.PLAN_HELP, show_default=False)] = None,
    chip: options.Chip = None,
    targets: options.Targets = None,
    seed: options.Seed = None,
    faults: options.Faults = None,
    fault: options.PlacedFaults = None,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    raw_data: options.RawData = None,
    ray_address: options.RayAddress = None,
    tasks: options.TaskFolders = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume",
            help="Go on with the latest campaign. Without PLAN, stopped --targets run again.",
        ),
    ] = False,
    yes: options.Yes = False,
    join: options.Join = None,
    runner_actors: options.RunnerActors = None,
    time_scale: options.TimeScale = None,
    model: model_options.Model = None,
    model_url: model_options.ModelUrl = None,
    shadow: model_options.Shadow = False,
    model_timeout: model_options.ModelTimeout = None,
    model_temperature: model_options.ModelTemperature = None,
    ray: options.UseRay = True,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate: run a plan on every selected target, in parallel, and commit what passes."""
    from qubitune.api.cli.commands.calibrate.validate import open_lab
    from qubitune.api.terminal.formatting import terminal
    from qubitune.api.terminal.tables import print_report

    settings: dict[str, Any] = {
        "state": state,
        "store": store,
        "raw_data": raw_data,
        "ray_address": ray_address,
        "join": join,
        "runner_actors": runner_actors,
        "time_scale": time_scale,
        "use_ray": ray,
    }
    interrupt_on_termination()
    lab = None
    try:
        # Ray and drivers print to standard output, which belongs to the result.
        with refusals_reported(as_json), redirect_stdout(sys.stderr):
            judge = model_options.chosen_evaluator(
                model, model_url, shadow, model_timeout, model_temperature
            )
            settings["evaluator"] = judge
            if resume:
                with lab_of_latest_campaign(chip, seed, settings) as lab:
                    # With a plan this is the first command again, whose targets reopen nothing.
                    report = lab.resume(None if plan else targets or None, plan=plan)
            elif plan is None or chip is None:
                raise BadInputError("name a plan and a chip: qubitune run tuneup --chip twin-16")
            else:
                twin = {"seed": seed, "faults": faults, "placed_faults": fault or ()}
                with open_lab(plan, chip, tasks or (), **twin, **settings) as lab:
                    report = lab.run(plan, targets or None, yes=yes)
    except KeyboardInterrupt:
        begun = resume or (lab and lab.campaign_id)
        # A model that steers must be named again. Its address may hold a secret.
        steering = {"model": model, "model-url": "URL"} if model and not shadow else {}
        again = command("run --resume", state, **steering)
        advice = f"To go on: {again}" if begun else "Nothing was measured."
        say(f"Interrupted. {advice}", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if as_json:
        print_json(report.to_json())
    else:
        print_report(report, terminal())
    if report.targets:
        say(f"For plots and details: {command('report', state, out='report.html')}", err=as_json)
    if report.needs_a_person:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def interrupt_on_termination() -> None:
    """So that a kill or a dropped connection lets playing jobs end, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def lab_of_latest_campaign(chip: str | None, seed: int | None, settings: dict[str, Any]) -> "Lab":
    """A chip that is named is read afresh, since its limits may have been tightened."""
    from qubitune.api.python.lab import Lab
    from qubitune.api.setup.recorded_chips import latest_campaign
    from qubitune.ledger.storage import Storage
    from qubitune.ledger.streams import chip_of

    storage = Storage.at(settings["state"], settings.get("store"))
    with closing(storage.open_to_read()) as ledger:
        entry = latest_campaign(ledger, storage, chip, seed)
        recorded = chip_of(ledger, entry)
    options = recorded.backend.options if recorded.backend.name == "twin" else {}
    twin = {name: options[name] for name in ("seed", "faults", "placed_faults") if name in options}
    return Lab(chip or recorded, task_folders=entry.task_folders, **twin, **settings)


COMMANDS = [run]
