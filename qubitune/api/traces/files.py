"""Reads a trace from a file, as a lab's software or a spreadsheet saves it."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.api.traces.columns import Columns, Naming, UnclearHeaderError
from qubitune.api.traces.text_file import bad_file, read_text
from qubitune.tasks.analysis import analyze, kind_named

MAX_FILE_BYTES = 20_000_000
# A magnitude in decibels spans at least this much, and stays below the other.
_LEAST_SPAN_DB, _MOST_DB = 0.5, 120.0
# One reading must leave this many times less unexplained than the other to settle the unit.
_CLEARLY_BETTER = 1.5


def read_trace(
    path: str | Path,
    kind: str,
    columns: str | None = None,
    select: Mapping[str, object] | None = None,
) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """The swept values, in the analysis's units, and the signal. A missing value is NaN.

    `columns` names the file's columns, and `select` picks one trace out of several.
    """
    from qubitune.api.traces import datasets

    path, axis = Path(path), kind_named(kind).axis
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise bad_file(path, error.strerror or "cannot be read") from None
    if len(content) > MAX_FILE_BYTES:
        raise bad_file(path, f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    try:
        naming = Naming.parsed(columns) if columns else None
        if datasets.is_dataset(path):
            from qubitune.api.traces.variables import read_variables

            chosen = {name: str(value) for name, value in (select or {}).items()}
            dataset = datasets.opened(
                path, io.BytesIO(content), chosen.pop("group", None), naming is None
            )
            found, table = read_variables(dataset, axis, naming, chosen)
        elif select:
            raise UnclearHeaderError("a text file holds one trace, so there is nothing to select")
        else:
            found, table = read_text(path, content, axis, naming)
        with np.errstate(all="ignore"):
            x = table[0] * found.x_factor
            return x, _signal(kind, found, x, table[1:])
    except UnclearHeaderError as error:
        raise bad_file(path, str(error)) from None


def _signal(
    kind: str, columns: Columns, x: NDArray[Any], parts: list[NDArray[Any]]
) -> NDArray[Any]:
    first, *second = parts
    if columns.is_power and kind == "resonator_spectroscopy":
        first = np.sqrt(np.maximum(first, 0.0))
    if columns.phase_factor is None:
        if second:
            return np.asarray(first + 1j * second[0])
        return 10 ** (first / 20) if columns.in_decibels else first
    turn = np.exp(1j * columns.phase_factor * second[0])
    linear, from_decibels = first * turn, 10 ** (first / 20) * turn
    if columns.in_decibels or columns.is_linear:
        return np.asarray(from_decibels if columns.in_decibels else linear)
    if np.nanmin(first) < 0:
        raise UnclearHeaderError(
            "a magnitude is negative, so it needs its unit; if that is dB, name it 'magnitude_db' "
            "in the header or with --columns"
        )
    could_be_decibels = (
        np.nanmax(first) < _MOST_DB and np.nanmax(first) - np.nanmin(first) > _LEAST_SPAN_DB
    )
    if kind.endswith("spectroscopy") and could_be_decibels:
        _require_linear(kind, x, linear, from_decibels)
    return np.asarray(linear)


def _require_linear(
    kind: str, x: NDArray[Any], linear: NDArray[Any], from_decibels: NDArray[Any]
) -> None:
    """Behind an amplifier decibels are positive too. Only the line's shape can then tell."""
    as_linear, as_decibels = analyze(kind, x, linear), analyze(kind, x, from_decibels)
    if as_linear.value is None or as_decibels.value is None or as_linear.error is None:
        return
    differs = abs(as_linear.value - as_decibels.value) > 2 * as_linear.error
    if differs and (1 - (as_decibels.r2 or 0)) < _CLEARLY_BETTER * (1 - (as_linear.r2 or 0)):
        raise UnclearHeaderError(
            "the magnitude may be in decibels, which would move the line; name it 'magnitude_db' "
            "or 'magnitude_linear' in the header or with --columns"
        )
