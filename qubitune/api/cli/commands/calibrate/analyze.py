"""`qubitune analyze`: fit and judge trace files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli.output import (
    EXIT_BAD_INPUT,
    EXIT_NEEDS_A_PERSON,
    JsonFlag,
    print_json,
    refusals_reported,
)
from qubitune.api.terminal.lines import say
from qubitune.model.errors import BadInputError

if TYPE_CHECKING:
    from qubitune.tasks.analysis import Analysis

UNREADABLE = "UNREADABLE"
_KIND_HELP = (
    "rabi_time, ramsey, t1, t2_echo, rabi_amplitude, drag, qubit_spectroscopy, "
    "resonator_spectroscopy, readout or rb."
)


def analyze(
    kind: Annotated[str, typer.Argument(help=_KIND_HELP)],
    files: Annotated[
        list[str],
        typer.Argument(help="CSV, Touchstone, netCDF, HDF5 or NumPy files of up to 20 MB."),
    ],
    columns: Annotated[
        str | None,
        typer.Option(
            help="Name them: frequency_ghz,magnitude_db,phase_deg or time_us=x0,signal=y1."
        ),
    ] = None,
    select: Annotated[
        list[str] | None, typer.Option(help="One trace of several, such as qubit=q3; repeatable.")
    ] = None,
    plot: Annotated[
        bool, typer.Option("--plot", help="Draw each trace and its fit, as NAME.KIND.png.")
    ] = False,
    plot_dir: Annotated[
        Path | None, typer.Option(help="Draw the plots in this folder, not the current one.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit measured traces, and say whether each value can be trusted.

    Exits with 2 if a file could not be read, or else with 3 if a trace was not accepted.
    """
    from qubitune.api.traces.files import read_trace
    from qubitune.tasks import analysis

    with refusals_reported(as_json):
        unit = analysis.kind_named(kind).unit
        if any("=" not in each for each in select or ()):
            raise BadInputError("--select takes NAME=VALUE")
    chosen = dict(each.split("=", 1) for each in select or ())
    folder = plot_dir or (Path() if plot else None)
    entries: list[dict[str, Any]] = []
    drawn: set[Path] = set()
    bad_input = False
    for file in files:
        entry = {"file": file, "status": UNREADABLE, "accepted": False}
        entry |= {"value": None, "error": None, "unit": unit}
        entries.append(entry)
        try:
            found = analysis.analyze(kind, *read_trace(file, kind, columns, chosen))
            entry |= _as_entry(found)
            if not as_json:
                say(*_as_lines(file, found))
            if folder is not None:
                entry["plot"] = str(_draw(found, Path(file), folder, drawn))
                say(f"  plot: {entry['plot']}", err=as_json)
        except BadInputError as error:
            bad_input = True
            entry.setdefault("reason", str(error))
            say(f"qubitune: {error}", err=True)
            if not as_json and entry["status"] == UNREADABLE:
                say(f"{file}: {UNREADABLE}")
    if as_json:
        print_json(entries)
    if bad_input:
        raise typer.Exit(EXIT_BAD_INPUT)
    if not all(entry["accepted"] for entry in entries):
        raise typer.Exit(EXIT_NEEDS_A_PERSON)


def _as_entry(found: "Analysis") -> dict[str, Any]:
    return {
        "status": found.status.value,
        "accepted": found.accepted,
        "value": found.value,
        "error": found.error,
        "reason": found.reason,
        "suggested_range": found.suggested_range,
        "r2": found.r2,
        "points": len(found.x),
        "glitches": found.glitches.tolist(),
        "quantities": {name: quantity._asdict() for name, quantity in found.quantities.items()},
        "lines": [line._asdict() for line in found.lines],
    }


def _as_lines(file: str, found: "Analysis") -> list[str]:
    from qubitune.tasks.analysis import KINDS

    kind = KINDS[found.kind]
    if not found.accepted:
        lines = [f"{file}: {found.status}", found.reason]
    else:
        lines = [f"{file}: {found.status}, {kind.quantity} {found.value_text}"]
        for name in ("decay_time", "width"):
            if name != kind.quantity and (other := found.quantities.get(name)):
                lines.append(f"{name} {other}" if other.accepted else f"no {name}: {other.reason}")
        lines += filter(None, [found.caveat])
    if len(found.glitches):
        places = ", ".join(f"{x:.7g}" for x in found.glitches)
        lines.append(f"left out of the fit: {kind.axis} {places}")
    if found.suggested_range:
        lines.append("sweep next: {} {:.7g} to {:.7g}".format(kind.axis, *found.suggested_range))
    return [lines[0], *(f"  {line}" for line in lines[1:])]


def _draw(found: "Analysis", file: Path, folder: Path, drawn: set[Path]) -> Path:
    from qubitune.api.traces.plot import save_plot

    # Files of one name from several folders must not share a picture.
    path, copy = folder / f"{file.stem}.{found.kind}.png", 1
    while path in drawn:
        copy += 1
        path = folder / f"{file.stem}-{copy}.{found.kind}.png"
    drawn.add(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        save_plot(found, path, file.name)
    except OSError as error:
        raise BadInputError(f"{path}: cannot write the plot: {error.strerror}") from None
    return path


COMMANDS = [analyze]
