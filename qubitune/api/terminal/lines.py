"""Plain lines for a terminal. All text but tables and JSON is printed here."""

import typer

from qubitune.model.text.printable import printable


def say(*lines: str, err: bool = False) -> None:
    """Each argument stays one line, whatever names or messages it quotes."""
    if lines:
        typer.echo("\n".join(map(printable, lines)), err=err)  # noqa: TID251
