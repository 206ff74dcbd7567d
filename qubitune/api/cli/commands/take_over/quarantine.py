"""`qubitune clear-quarantine`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.api.cli import options, remote
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say
from qubitune.model.chip import targets_phrase
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.api.python.lab import Lab


def clear_quarantine(
    chip: options.Chip = None,
    targets: options.Targets = None,
    state: options.State = options.DEFAULT_STATE,
    server: remote.Server = None,
    as_json: JsonFlag = False,
) -> None:
    """State that the instruments are idle again, after a driver hung or died in a job."""
    if remote.has_server(server, state):
        with remote.connected(server, state, as_json) as client:
            freed = list(client.by_hand.clear_quarantine(targets or "all").targets)
    else:
        with refusals_reported(as_json), redirect_stdout(sys.stderr), _lab(chip, state) as lab:
            freed = lab.clear_quarantine(targets or "all")
    if as_json:
        print_json({"cleared": freed})
    else:
        say(f"Cleared {targets_phrase(freed)}." if freed else "None was in quarantine.")


def _lab(chip: str | None, state: Path) -> "Lab":
    """The quarantine may have arisen in another state directory, or in `check-backend`."""
    from qubitune.api.cli.commands.calibrate.run import lab_of_latest_campaign
    from qubitune.api.python.lab import Lab

    try:
        return lab_of_latest_campaign(chip, None, {"state": state, "use_ray": False})
    except BadInputError:
        if chip is None:
            raise
        return Lab(chip, state=state, use_ray=False)


COMMANDS = [clear_quarantine]
