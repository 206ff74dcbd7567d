"""`qubitune report`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say


def report(
    out: Annotated[Path, typer.Option(help="The HTML file to write.", show_default=False)],
    campaign: Annotated[str | None, typer.Option(help="A campaign's id. Else the latest.")] = None,
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Write a campaign's report as one HTML file, which needs no server."""
    from qubitune.api.web.report.writing import write_report

    with refusals_reported(as_json):
        path = write_report(out, state=state, chip=chip, seed=seed, campaign_id=campaign)
    atexit.register(gc.freeze)  # Or the exit would search a whole session for cycles.
    if as_json:
        print_json({"report": str(path)})
    else:
        say(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB). Open it in a browser.")


COMMANDS = [report]
