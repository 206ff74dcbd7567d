"""Talking to the person at the terminal while a campaign runs. All of it goes to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table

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
    return approves(grant_table(prepared, chip, simulated=False))


def approves(terms: Table) -> bool:
    terminal(stderr=True).print(terms)
    print("Run this on the hardware? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        say(err=True)
        return False


@contextmanager
def _progress_shown(quiet: bool) -> Iterator[Callable[[float, float, str], None]]:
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

    def show(done: float, total: float, text: str) -> None:
        nonlocal logged_s
        bar.update(row, completed=done, total=total, description=text, refresh=True)
        if bar.disable and not quiet and time.monotonic() - logged_s >= _LOG_EVERY_S:
            logged_s = time.monotonic()
            announce(f"{done / total:.0%}: {text}")

    with bar:
        yield show


@contextmanager
def live_progress(simulated: bool, quiet: bool) -> Iterator[Callable[[Progress], None]]:
    def text(progress: Progress) -> str:
        return (
            f"{progress.passed}/{progress.targets} passed, {progress.stopped} stopped, "
            f"{progress.actions_used} actions, {progress.chip_seconds:.0f} s "
            + ("simulated" if simulated else "chip time")
            + progress.played
        )

    with _progress_shown(quiet) as show:
        yield lambda progress: show(progress.nodes_done, progress.nodes, text(progress))


@contextmanager
def hours_passing(total_s: float, quiet: bool) -> Iterator[Callable[[float], None]]:
    """For a watch on a simulated chip."""
    with _progress_shown(quiet) as show:
        yield lambda passed_s: show(
            passed_s, total_s, f"{passed_s / 3600:.1f} of {total_s / 3600:g} simulated hours"
        )
