"""Reads a trace from a text file, as a lab's software or a spreadsheet saves it."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.api.traces.columns import (
    Columns,
    Naming,
    UnclearHeaderError,
    read_header,
    swept_columns,
)
from qubitune.model.errors import BadInputError, Problem
from qubitune.tasks.analysis import MAX_POINTS

_SEPARATORS = "\t;|, "
_MAX_LINES_ABOVE_HEADER = 500
_MAX_LINES = 1_100_000  # A spreadsheet may save all of its 1,048,576 rows, most of them empty.
_MAX_CHARACTERS_ABOVE_HEADER = 400_000
_MAX_LINE_CHARACTERS = 2_000
_MAX_NUMBER_CHARACTERS = 400  # The smallest float, written without an exponent, has 326.
_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_COMMENT = re.compile(r"#(?!N/A)|END\s*$")  # A network analyser closes its table with END.
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "inf", "+inf", "-inf", "-"}
# Reads as a whole number with its thousands marked, or as a fraction with three decimals.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNGROUPED = {mark: re.compile(rf"[+-]?\d+(?:[{mark}]\d*)?(?:e[+-]?\d+)?|nan") for mark in ".,"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}\s'\u2019]\d{{3}})+|\d*)"
        rf"(?:[{mark}]\d*)?(?:e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_NOT_OF_THE_NUMBER = {mark: re.compile(rf"[^\de+\-{mark}]") for mark in _NUMBER}


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(
    path: Path, content: bytes, axis: str, naming: Naming | None
) -> tuple[Columns, list[NDArray[Any]]]:
    """Which is which, and the swept values and then the signal's."""
    lines = _lines(path, content)
    if naming:
        start, separator, header = _find_table(path, lines)
        places, named = naming.applied([[name] for name in header], header)
        columns = read_header(named, axis)
        wanted = [places[each] for each in (columns.x, *columns.signal)]
    else:
        start, separator = _find_header(path, lines, axis)
        header = _header_cells(lines[start], separator)
        try:
            columns = read_header(header, axis)
        except UnclearHeaderError as error:
            raise bad_file(path, str(error), start + 1) from None
        wanted = [columns.x, *columns.signal]
    rows, filler = [], f'{separator} "'
    for number, line in enumerate(lines[start + 1 :], start + 2):
        if not line.strip(filler) or _COMMENT.match(line):
            continue
        if not any(cells := _cells(line, separator)):
            continue
        if len(cells) <= max(wanted) or any(cells[len(header) :]):
            raise bad_file(
                path, f"{line[:40]!r} does not have the header's {len(header)} values", number
            )
        rows.append(_Row(number, [_plain(cells[index]) for index in wanted]))
        if len(rows) > MAX_POINTS:
            raise bad_file(path, f"has more than the limit of {MAX_POINTS:,} points")
    if not rows:
        raise bad_file(path, "has no data below its header")
    table = _numbers(path, rows, separator)
    for index, column in zip(wanted, table, strict=True):
        if np.isnan(column).all():
            raise bad_file(path, f"has no values under {header[index][:40]!r}")
    return columns, list(table)


def bad_file(path: Path, message: str, line: int | None = None) -> BadInputError:
    return BadInputError([Problem(f"{path}, line {line}" if line else str(path), message)])


def _lines(path: Path, content: bytes) -> list[str]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise bad_file(path, "is not UTF-8 text; save it as 'CSV UTF-8'") from None
    if sum(map(text.count, _LINE_ENDS)) - text.count("\r\n") > _MAX_LINES:
        raise bad_file(path, f"has more than the limit of {_MAX_LINES:,} lines")
    lines = text.splitlines()
    if max(map(len, lines), default=0) > csv.field_size_limit():
        raise bad_file(path, "has a line too long to be one point; give each point a row")
    return lines


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    if separator != " " and '"' not in line:
        return list(map(str.strip, line.split(separator)))
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return list(map(str.strip, next(reader, [])))


def _plain(cell: str) -> str:
    if len(cell) > _MAX_NUMBER_CHARACTERS:
        return f"{cell[:30]}..."
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-")


def _header_cells(line: str, separator: str) -> list[str]:
    # numpy's savetxt writes its header as a comment.
    line = line.lstrip("# ")
    if separator == " ":
        line = re.sub(r"(?<! ) ++(?=[(\[])", "", line)
    return _cells(line, separator)


def _is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[+\-−]?[.,]?\d[\d.,\s'\u2019]*(?:[eE][+\-−]?\d+)?", cell))


def _find_header(path: Path, lines: Sequence[str], axis: str) -> tuple[int, str]:
    """The line that names the swept value and has numbers under that name, and its separator.
    Titles and notes above it may use the same words, but are not followed by a table."""
    filled = [
        (index, line)
        for index, line in enumerate(lines[:_MAX_LINES_ABOVE_HEADER])
        if line.strip(_SEPARATORS + '"')
    ]
    fallback, searched = None, 0
    for position, (index, line) in enumerate(filled):
        below = next((text for _, text in filled[position + 1 :] if not _COMMENT.match(text)), "")
        if (searched := searched + len(line) + len(below)) > _MAX_CHARACTERS_ABOVE_HEADER:
            break
        for separator in _SEPARATORS:
            header, cells = _header_cells(line, separator), _cells(below, separator)
            swept = swept_columns(header, axis)
            if len(header) < 2 or not swept or any(map(_is_numeric, header)):
                continue
            fallback = fallback if separator == " " else (index, separator)
            if len(cells) > max(swept[0], 1) and _is_numeric(cells[swept[0]]):
                return index, separator
    if fallback is None:
        message = f"has no header that names the swept value, such as '{axis},i,q'; give --columns"
        raise bad_file(path, message)
    return fallback


def _find_table(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line before the first row of numbers, the separator, and any header's names."""
    above = ""
    for index, line in enumerate(lines[:_MAX_LINES_ABOVE_HEADER]):
        for separator in "" if _COMMENT.match(line) else _SEPARATORS:
            cells = _cells(line[:_MAX_LINE_CHARACTERS], separator)
            # With a space inside, it is two numbers with decimal commas.
            if sum(_is_numeric(cell) and " " not in cell for cell in cells) > max(
                len(cells) / 2, 1
            ):
                names = _header_cells(above, separator)
                return (
                    index - 1,
                    separator,
                    names if len(names) == len(cells) else [""] * len(cells),
                )
        above = line if line.strip(_SEPARATORS) else above
    raise bad_file(path, "has no rows of numbers")


def _readings(cell: str) -> dict[str, float]:
    """The cell's value with each decimal mark that makes it a number."""
    if cell in _MISSING:
        return dict.fromkeys(_NUMBER, math.nan)
    return {
        mark: float(_NOT_OF_THE_NUMBER[mark].sub("", cell).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(cell)
    }


def _numbers(path: Path, rows: Sequence[_Row], separator: str) -> NDArray[np.float64]:
    """A column a row. Numbers that read only one way settle those, like 1,234, that read two."""
    texts = [cell for row in rows for cell in row.cells]
    for mark, ungrouped in _UNGROUPED.items():  # The usual files, far faster.
        if all(map(ungrouped.fullmatch, texts)) and (
            (mark == "." and separator != ";")
            or any(mark in text and not _EITHER_WAY.fullmatch(text) for text in texts)
        ):
            values = [float(text.replace(",", ".")) for text in texts]
            return np.array(values).reshape(len(rows), -1).T
    cells = [(row.line, cell, _readings(cell)) for row in rows for cell in row.cells]
    marks = {mark for _, _, readings in cells if len(readings) == 1 for mark in readings}
    if not marks and separator != ";" and not any("," in cell for _, cell, _ in cells):
        marks = {"."}
    settled = marks.pop() if len(marks) == 1 else None
    values = []
    for line, cell, readings in cells:
        if not readings:
            raise bad_file(path, f"{cell[:40]!r} is not a number", line)
        if settled is None and _EITHER_WAY.fullmatch(cell):
            message = (
                f"'{cell}' could be a fraction or a number of thousands; save the file with "
                "commas between values, decimal points and no thousands marks"
            )
            raise bad_file(path, message, line)
        values.append(readings[settled] if settled else next(iter(readings.values())))
    return np.array(values).reshape(len(rows), -1).T
