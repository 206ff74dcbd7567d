"""`qubitune watch`."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from qubitune.api.cli import options, remote
from qubitune.api.cli.advice import command
from qubitune.api.cli.commands.calibrate.run import interrupt_on_termination
from qubitune.api.cli.commands.watch import served, unserved
from qubitune.api.cli.commands.watch.check import lab_as_recorded, show_verdicts
from qubitune.api.cli.output import EXIT_INTERRUPTED, JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError


def watch(
    chip: options.Chip = None,
    targets: options.Targets = None,
    hours: Annotated[
        float | None, typer.Option(help="For how long; 24 by default. On a twin they are virtual.")
    ] = None,
    share: Annotated[
        float | None, typer.Option(help="The most of the time that it may use; 0.02 by default.")
    ] = None,
    spec: options.Spec = None,
    largest_step_mhz: Annotated[
        float | None, typer.Option(help="How far one commit may move a frequency; 20 by default.")
    ] = None,
    largest_amplitude_step: Annotated[
        float | None, typer.Option(help="The same for an amplitude, as a share; 0.3 by default.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Also write each commit to the lab's files.")
    ] = False,
    folder: Annotated[
        Path | None, typer.Option(help="Apply to this folder, in place of the backend's own.")
    ] = None,
    drift: Annotated[
        bool, typer.Option("--drift/--no-drift", help="Whether a twin drifts.")
    ] = True,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a watch that was cut off.")
    ] = False,
    renew: Annotated[
        bool, typer.Option("--renew", help="Let a watch that is running go on for --hours.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the watch that is running.")] = False,
    status: Annotated[
        bool, typer.Option("--status", help="Show how the latest watch stands.")
    ] = False,
    only_when_offered: Annotated[
        bool,
        typer.Option("--only-when-offered", help="On a server, measure only in offered windows."),
    ] = False,
    reason: remote.Reason = "",
    server: remote.Server = None,
    seed: options.Seed = None,
    faults: options.Faults = None,
    fault: options.PlacedFaults = None,
    state: options.State = options.DEFAULT_STATE,
    store: options.Store = None,
    raw_data: options.RawData = None,
    ray_address: options.RayAddress = None,
    tasks: options.TaskFolders = None,
    yes: options.Yes = False,
    ray: options.RayUnlessTwin = None,
    as_json: JsonFlag = False,
) -> None:
    """Keep calibrated targets in spec: probe them, and measure again only what has moved."""
    given = {
        "hours": hours,
        "share": share,
        "largest_step_mhz": largest_step_mhz,
        "largest_amplitude_step": largest_amplitude_step,
        "apply": apply or None,
        "only_when_offered": only_when_offered or None,
        "drift": None if drift else False,
    }
    terms: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    places = {"store": store, "raw_data": raw_data, "ray_address": ray_address, "use_ray": ray}
    with refusals_reported(as_json):
        deeds = {"resume": resume, "renew": renew, "stop": stop, "status": status}
        deed = _only_deed(deeds, {*terms, *(["targets"] if targets or spec or folder else [])})
        is_served = remote.has_server(server, state)
        if is_served:
            local = {"folder": folder, "faults": faults, "fault": fault, "tasks": tasks}
            served.refuse_local_options(**local, seed=seed)
        elif only_when_offered:
            raise BadInputError("--only-when-offered needs a server, which takes the offers")
    if is_served:
        with remote.connected_to(server, state, chip, as_json) as client:
            standing = served.order_on_server(client, deed, targets, spec, terms, reason, yes)
        if status and not as_json:
            show_verdicts(standing, as_json, needs_a_person=False)
        served.show_standing(standing, as_json)
        return
    interrupt_on_termination()
    try:
        # Ray and drivers print to standard output, which belongs to the result.
        with (
            refusals_reported(as_json),
            redirect_stdout(sys.stderr),
            lab_as_recorded(chip, seed, faults, fault, state, tasks, **places) as lab,
        ):
            if folder and lab.simulated and not chip:
                raise BadInputError(
                    f"{lab.chip.id} is simulated; to write its values all the same, give --chip"
                )
            if renew:
                renewed = unserved.renew(lab, terms.get("hours"))
            elif stop or status:
                report = unserved.stop(lab, reason) if stop else unserved.status(lab)
            elif resume:
                report = lab.resume_watch()
            else:
                report = lab.watch(targets or None, spec=spec, folder=folder, yes=yes, **terms)
    except KeyboardInterrupt:
        again = command("watch --resume", state)
        say(f"Interrupted. To go on: {again}", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if not renew:
        # A repair that the end cut short is no matter for a person.
        stuck = any(each.defect or each.age_hours is None for each in report.out_of_spec.values())
        show_verdicts(report, as_json, needs_a_person=stuck and not (stop or status))
    elif as_json:
        print_json({"hours_left": renewed})
    else:
        say(f"The watch now ends in {renewed:g} h.")


def _only_deed(deeds: Mapping[str, bool], terms: set[str]) -> str | None:
    """None stands for a new watch."""
    if len(chosen := [name for name, is_given in deeds.items() if is_given]) > 1:
        raise BadInputError(f"give --{chosen[0]} or --{chosen[1]}, and not both")
    if chosen == ["renew"] and terms - {"hours"}:
        raise BadInputError("--renew takes only --hours; other terms need a new watch")
    if chosen in (["resume"], ["stop"], ["status"]) and terms:
        raise BadInputError(f"--{chosen[0]} is for the whole watch, and takes no terms or targets")
    return next(iter(chosen), None)


COMMANDS = [watch]
