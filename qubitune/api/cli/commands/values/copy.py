"""`qubitune copy`."""

from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import EXIT_NEEDS_A_PERSON, JsonFlag, print_json, refusals_reported
from qubitune.api.terminal.lines import say

_FILES_SHOWN = 10


def copy(
    to: Annotated[Path, typer.Option(help="A new state directory, or an earlier copy to update.")],
    store: Annotated[str | None, typer.Option(help="Keep the copy's ledger in this Redis.")] = None,
    raw_data: Annotated[
        str | None, typer.Option(help="Keep the copy's raw data in this folder or URL.")
    ] = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Copy the ledger and its raw data: a backup, or a move between SQLite and Redis."""
    from qubitune.ledger.storage import Storage
    from qubitune.ledger.transfer.copy import copy_storage

    with refusals_reported(as_json):
        source = Storage.at(state)
        copied = copy_storage(source, Storage.at(to, store, raw_data, copying=True))
    if as_json:
        print_json(copied._asdict())
    else:
        say(f"Copied {copied.records} records and {copied.raw_files} raw-data files to {to}.")
    for fault, digests in (("Missing", copied.missing), ("Damaged", copied.damaged)):
        for digest in digests[:_FILES_SHOWN]:
            fate = "not in the copy" if digest in copied.lost else "the copy has it whole"
            say(f"{fault} in {source.raw_data}: {digest}.arrow; {fate}", err=True)
        if len(digests) > _FILES_SHOWN:
            say(f"{fault}: {len(digests) - _FILES_SHOWN} more, which --json lists", err=True)
    if copied.missing or copied.damaged:
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


COMMANDS = [copy]
