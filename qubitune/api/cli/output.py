"""What every subcommand shares: exit statuses, errors and the two output streams."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError, QubituneError

EXIT_PLATFORM_FAILURE = 1
EXIT_BAD_INPUT = 2
EXIT_NEEDS_A_PERSON = 3
EXIT_INTERRUPTED = 130

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]


def print_json(document: object) -> None:
    typer.echo(json.dumps(document, allow_nan=False))  # noqa: TID251


@contextmanager
def refusals_reported(as_json: bool) -> Iterator[None]:
    """Turns a refusal into a message and an exit status, in place of a traceback."""
    try:
        yield
    except QubituneError as error:
        first, *others = error.lines()
        say(f"qubitune: {first}", *others, err=True)
        problems = error.problems if isinstance(error, BadInputError) else []
        if as_json:
            print_json({"error": str(error), "problems": [item._asdict() for item in problems]})
        raise typer.Exit(EXIT_BAD_INPUT if problems else EXIT_PLATFORM_FAILURE) from None
