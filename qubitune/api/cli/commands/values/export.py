"""`qubitune export`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say


def export(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.", show_default=False)],
    chip: options.Chip = None,
    targets: options.Targets = None,
    since: Annotated[
        datetime | None, typer.Option(help="Leave out what is older than this, in UTC.")
    ] = None,
    raw: Annotated[bool, typer.Option(help="With the readings and the fitted traces.")] = True,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Write parameters, results and raw data as Parquet files."""
    from qubitune.api.python.records import Records

    with refusals_reported(as_json):
        records = Records(chip, state=state, seed=seed)
        rows = records.export(folder, targets or None, since=since, raw=raw)
    if as_json:
        print_json({"folder": str(folder), "rows": rows})
        return
    for file, count in rows.items():
        say(f"{folder / file}: {count:,} rows")


COMMANDS = [export]
