"""`qubitune watch`."""

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import options
from qubitune.api.cli.advice import command
from qubitune.api.cli.commands.calibrate.run import interrupt_on_termination
from qubitune.api.cli.commands.watch.check import lab_as_recorded, show_verdicts
from qubitune.api.cli.output import EXIT_INTERRUPTED, JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab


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
        "drift": None if drift else False,
    }
    terms: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    places = {"store": store, "raw_data": raw_data, "ray_address": ray_address, "use_ray": ray}
    interrupt_on_termination()
    try:
        # Ray and drivers print to standard output, which belongs to the result.
        with refusals_reported(as_json), redirect_stdout(sys.stderr):
            if renew and (resume or targets or spec or terms.keys() - {"hours"}):
                raise BadInputError("--renew takes only --hours; other terms need a new watch")
            with lab_as_recorded(chip, seed, faults, fault, state, tasks, **places) as lab:
                if folder and lab.simulated and not (chip or resume):
                    raise BadInputError(
                        f"{lab.chip.id} is simulated; to write its values all the same, give --chip"
                    )
                if renew:
                    renewed = _renew(lab, terms.get("hours"))
                elif resume:
                    report = lab.resume_watch(folder=folder)
                else:
                    report = lab.watch(targets or None, spec=spec, folder=folder, yes=yes, **terms)
    except KeyboardInterrupt:
        again = command("watch --resume", state, folder=str(folder) if folder else None)
        say(f"Interrupted. To go on: {again}", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if not renew:
        # A repair that the end cut short is no matter for a person.
        stuck = any(each.defect or each.age_hours is None for each in report.out_of_spec.values())
        show_verdicts(report, as_json, needs_a_person=stuck)
    elif as_json:
        print_json({"hours_left": renewed})
    else:
        say(f"The watch now ends in {renewed:g} h.")


def _renew(lab: "Lab", hours: float | None) -> float:
    """Through the ledger alone, since the watch's own process holds the hardware."""
    from qubitune.api.setup.chip_setup import local_operator
    from qubitune.engine.core.wall_clock import now
    from qubitune.engine.watch import orders
    from qubitune.hardware.backend import Simulator
    from qubitune.ledger.watch import WatchStore

    with closing(lab.storage.open_to_read()) as ledger:
        order = WatchStore(ledger, lab.backend.hardware_id).order()
    if order is None or order.status != "running":
        raise BadInputError("no watch is running on this chip; start one without --renew")
    with closing(lab.storage.open()) as ledger:
        store = WatchStore(ledger, lab.backend.hardware_id)
        is_virtual, hours = isinstance(lab.backend, Simulator), hours or order.terms.hours
        now_s = max(store.progress().at_s, order.start_s) if is_virtual else now().timestamp()
        orders.renew(store, hours, local_operator(), now_s, is_virtual)
    return hours


COMMANDS = [watch]
