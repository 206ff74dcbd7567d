"""The entry point. Each module named here lists its subcommands in `COMMANDS`."""

import gc
import importlib
import logging

import typer

from qubitune.engine.core.logs import PrintableRecord

_MODULES_BY_HEADING = {
    "Calibrate": ("run", "validate", "report", "analyze"),
    "Measurements": ("results",),
    "Stored values": ("params", "explain", "apply", "export", "copy"),
    "Server": ("serve", "campaigns", "rights"),
    "Take over": ("by_hand", "quarantine", "check_backend"),
    "Check the judge": ("verdicts",),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Calibrate superconducting qubit chips, unattended and in parallel."""
    # Imports and replays make many objects and few cycles.
    gc.set_threshold(50_000)
    logging.setLogRecordFactory(PrintableRecord)  # For the logs of a driver and its libraries.


for heading, modules in _MODULES_BY_HEADING.items():
    for module in modules:
        for command in importlib.import_module(f"qubitune.api.cli.commands.{module}").COMMANDS:
            if isinstance(command, typer.Typer):
                app.add_typer(command, rich_help_panel=heading)
            else:
                app.command(rich_help_panel=heading)(command)
