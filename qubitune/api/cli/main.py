"""The entry point. Each module of this package lists its subcommands in `COMMANDS`."""

import importlib
import pkgutil

import typer

from qubitune.api import cli

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Calibrate superconducting qubit chips, unattended and in parallel."""


for found in pkgutil.iter_modules(cli.__path__):
    for command in getattr(importlib.import_module(f"{cli.__name__}.{found.name}"), "COMMANDS", ()):
        if isinstance(command, typer.Typer):
            app.add_typer(command)
        else:
            app.command()(command)
