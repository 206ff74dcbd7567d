"""The entry point. Each module named here lists its subcommands in `COMMANDS`."""

import gc
import importlib
import logging
import os
import sys
import threading
from typing import Any

import typer

from qubitune.engine.core.logs import PrintableRecord

_MODULES_BY_HEADING = {
    "Calibrate": ("calibrate.run", "calibrate.validate", "calibrate.report", "calibrate.analyze"),
    "Keep in spec": ("watch.watch", "watch.check"),
    "Measurements": ("results",),
    "Stored values": (
        "values.params",
        "values.explain",
        "values.apply",
        "values.export",
        "values.publish",
        "values.copy",
    ),
    "Server": ("server.serve", "server.campaigns", "server.rights"),
    "Take over": ("take_over.by_hand", "take_over.quarantine", "take_over.check_backend"),
    "Check the judge": ("verdicts",),
}
_EXIT_GRACE_S = 5.0  # For the exit handlers that do work.


class _Program(typer.Typer):
    def __call__(self, *arguments: Any, **named: Any) -> None:
        try:
            super().__call__(*arguments, **named)
        except SystemExit as end:
            watchdog = threading.Timer(_EXIT_GRACE_S, _leave_a_stuck_driver, [end.code])
            watchdog.daemon = True
            watchdog.start()
            raise


def _leave_a_stuck_driver(status: int) -> None:
    """Its library's exit handlers and threads may wait for the stuck call for ever."""
    from qubitune.engine.measuring.players.driver_threads import THREAD_NAME

    if any(each.name == THREAD_NAME for each in threading.enumerate()):
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


app = _Program(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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
