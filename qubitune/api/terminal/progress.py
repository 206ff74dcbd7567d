"""Talking to the person at the terminal while a campaign runs. All of it goes to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from qubitune.api.terminal.formatting import terminal
from qubitune.api.terminal.lines import say
from qubitune.api.terminal.tables import grant_table
from qubitune.model.chip import Chip
from qubitune.model.session.report import Progress

if TYPE_CHECKING:
    from qubitune.api.setup.preparation import Prepared

_LOG_EVERY_S = 5.0


def announce(message: str) -> None:
    say(message, err=True)


def approved(prepared: "Prepared", chip: Chip) -> bool:
    terminal(stderr=True).print(grant_table(prepared, chip, simulated=False))
    print("Run this on the hardware? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        say(err=True)
        return False


@contextmanager
def live_progress(simulated: bool, quiet: bool) -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal, and a line every few seconds in a log."""
    console = terminal(stderr=True)
    bar = ProgressBar(
        BarColumn(bar_width=12),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        auto_refresh=False,
        disable=quiet or not console.is_terminal,
    )
    row, logged_s = bar.add_task(""), time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal logged_s
        text = (
            f"{progress.passed}/{progress.targets} passed, {progress.stopped} stopped, "
            f"{progress.actions_used} actions, {progress.chip_seconds:.0f} s "
            + ("simulated" if simulated else "chip time")
            + progress.played
        )
        bar.update(
            row, completed=progress.nodes_done, total=progress.nodes, description=text, refresh=True
        )
        if bar.disable and not quiet and time.monotonic() - logged_s >= _LOG_EVERY_S:
            logged_s = time.monotonic()
            announce(f"{progress.nodes_done / progress.nodes:.0%}: {text}")

    with bar:
        yield show
