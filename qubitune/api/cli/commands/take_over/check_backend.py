"""`qubitune check-backend`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import EXIT_NEEDS_A_PERSON, JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.chip import target_label
from qubitune.model.errors import BadInputError


def check_backend(
    chip: options.Chip = None,
    targets: options.Targets = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Play without asking.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Try a backend on a qubit or two, alone and together. It commits nothing."""
    from qubitune.api.python.backend_check import probes_for, run_checks
    from qubitune.api.setup.chip_setup import ChipSetup
    from qubitune.api.terminal import progress

    # A lab's driver may print, and standard output is for the result alone.
    with refusals_reported(as_json), redirect_stdout(sys.stderr):
        if chip is None:
            raise BadInputError("name a chip: qubitune check-backend --chip FILE")
        setup = ChipSetup(chip, state=state, seed=seed)
        probes = probes_for(setup, targets or None)
        if not setup.simulated and not yes:
            for probe in probes:
                drive, readout = probe.drive(), probe.sweep().measure
                progress.announce(
                    f"Qubit {probe.target}: drive {drive.frequency_ghz:.4f} GHz at about "
                    f"{drive.amplitude:.3g}, readout {readout.frequency_ghz:.4f} GHz at "
                    f"{readout.amplitude:.3g}" + ", alone and beside the others" * (len(probes) > 1)
                )
            if not _confirmed():
                raise BadInputError("it was not approved, so nothing played; --yes approves it")
        checks = run_checks(setup, probes)
    passed = all(check.passed for check in checks)
    if as_json:
        listed = [check._asdict() for check in checks]
        print_json({"passed": passed, "checks": listed, "simulated": setup.simulated})
    else:
        for name, target, is_passed, detail in checks:
            say(f"{'pass' if is_passed else 'FAIL'}  {target_label(target)}  {name}: {detail}")
        name = setup.backend.hardware_id + " (simulated)" * setup.simulated
        say(f"{name} {'passed' if passed else 'failed'}. Nothing was committed.")
    if not passed:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def _confirmed() -> bool:
    try:
        return typer.confirm("Play these on the hardware?", err=True)
    except typer.Abort:
        return False


COMMANDS = [check_backend]
