"""Saving a result's readings, programs and figure, as the command line does."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.api.results.result import Result
from qubitune.model.errors import BadInputError, NotFoundError, Problem

if TYPE_CHECKING:
    from qubitune.api.results.refitted import Refit

# The ending also keeps a slip from overwriting a chip file or a plan.
_ENDINGS = {"data": (".csv",), "programs": (".json",), "figure": (".png", ".svg", ".pdf")}


def check_ending(option: str, path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS[option]:
        raise BadInputError(
            [Problem(f"--{option}", f"must end in {' or '.join(_ENDINGS[option])}")]
        )


def save_files(result: Result, refit: "Refit | None" = None, **paths: Path | None) -> None:
    writers: dict[str, Callable[[Path], object]] = {
        "data": lambda path: _save_readings(result, path),
        "programs": lambda path: _save_programs(result, path),
        "figure": lambda path: (refit or result).figure().save(path),
    }
    given = {option: path.expanduser() for option, path in paths.items() if path}
    for option, path in given.items():
        check_ending(option, path)
    for option, path in given.items():
        try:
            writers[option](path)
        except OSError as error:
            raise BadInputError(
                [Problem(f"--{option}", f"{path}: {error.strerror or error}")]
            ) from None


def _save_readings(result: Result, path: Path) -> None:
    """A row for each reading, and a column for each axis of any sweep."""
    import pandas as pd

    if not result.rounds:
        raise NotFoundError(f"{result.id} has no readings")
    tables = {
        (round, sweep): iq.real.to_dataset(name="i").assign(q=iq.imag).to_dataframe().reset_index()
        for round in range(result.rounds)
        for sweep, iq in enumerate(result.sweeps(round))
    }
    table = pd.concat(tables, names=["round", "sweep"]).droplevel(-1).reset_index()
    table[[*table.columns.drop(["i", "q"]), "i", "q"]].to_csv(path, index=False)


def _save_programs(result: Result, path: Path) -> None:
    from qubitune.hardware.program_json import to_json

    path.write_text(json.dumps([to_json(result.program(at)) for at in range(result.rounds)]))
