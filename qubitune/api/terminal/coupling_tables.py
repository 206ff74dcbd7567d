"""Couplings in a terminal: the direction of each gate, and its error beside its limit."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from rich.table import Table
from rich.text import Text

from qubitune.api.terminal.formatting import plain_table
from qubitune.api.terminal.value_notes import flagged
from qubitune.model import parameters
from qubitune.model.chip import control_first, target_label
from qubitune.model.text.notation import with_error


class Shown(NamedTuple):
    value: float
    error: float | None
    is_suspect: bool
    has_remark: bool


class _Column(NamedTuple):
    heading: tuple[str, str]
    offset: float = 0.0
    factor: float = 1.0


_COLUMNS = {
    parameters.ZX90_GATE_FIDELITY.name: _Column(("gate error", "%"), 100, -100),
    parameters.CZ_GATE_FIDELITY.name: _Column(("CZ error", "%"), 100, -100),
    parameters.TWO_QUBIT_GATE_COHERENCE_LIMIT.name: _Column(("limit", "%"), 100, -100),
    parameters.ZX90_LEAKAGE.name: _Column(("leakage", "%"), 0, 100),
    parameters.ZX90_GATE_TIME.name: _Column(("time", "ns")),
    parameters.CZ_LEAKAGE.name: _Column(("CZ leakage", "%"), 0, 100),
    parameters.CZ_LENGTH.name: _Column(("pulse", "ns")),
    parameters.BELL_STATE_FIDELITY.name: _Column(("Bell", "fid.")),
    parameters.STATIC_ZZ.name: _Column(("ZZ", "kHz"), 0, 1000),
}
_MOST_COLUMNS = 6


def directed_label(coupling: str, numbers: Mapping[str, float]) -> str:
    """`Q4→Q1` if 4 is the control, and `Q1-Q4` while no direction is known."""
    ends = control_first(coupling, numbers)
    return "→".join(map(target_label, ends)) if ends else target_label(coupling)


def coupling_table(
    values: Mapping[str, Mapping[str, Shown]],
    units: Mapping[str, str],
    second: str,
    second_cell: Callable[[str, Collection[str]], Text | str],
    only: Collection[str] = (),
) -> Table:
    """A row a coupling. `second_cell` is given the coupling and the names that are shown."""
    columns = {name: column for name, column in _COLUMNS.items() if name in units}
    if only or not columns:
        names = only or list(units)[:_MOST_COLUMNS]
        columns = {name: _Column((name, units[name])) for name in names if name in units}
    table = plain_table(["coupling", second, *(column.heading for column in columns.values())])
    for coupling, own in values.items():
        label = directed_label(coupling, {name: each.value for name, each in own.items()})
        cells = (_cell(own[name], each) if name in own else "" for name, each in columns.items())
        table.add_row(label, second_cell(coupling, columns), *cells)
    return table


def _cell(shown: Shown, column: _Column) -> Text | str:
    value = column.offset + column.factor * shown.value
    if shown.error or column.factor == 1:
        text = with_error(value, shown.error and abs(column.factor) * shown.error)
    else:
        text = f"{value:.4g}"
    return flagged(text, shown.is_suspect, shown.has_remark)
