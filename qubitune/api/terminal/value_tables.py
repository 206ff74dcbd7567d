"""Stored values and their history as tables for a terminal."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from rich.console import Console, RenderableType
from rich.table import Table

from qubitune.api.terminal.coupling_tables import Shown, coupling_table
from qubitune.api.terminal.formatting import (
    age,
    fitting_columns,
    heading,
    plain_table,
    target_heading,
)
from qubitune.api.terminal.value_notes import flagged
from qubitune.model.text.notation import with_error
from qubitune.model.text.printable import printable
from qubitune.model.values.stored import Calibration, StoredValue

ORIGINS = {"measured": "measured", "imported": "imported", "manual": "set by hand"}


def values_overview(
    stored: Mapping[str, Calibration], now: datetime, console: Console, only: Collection[str] = ()
) -> Table:
    """A row a qubit. The age is that of the oldest value shown."""
    units = {n: v.unit for each in stored.values() for n, v in each.values.items()}
    names = list(only) or fitting_columns(units, console)
    table = plain_table(["qubit", "age", *(heading(name, units.get(name, "")) for name in names)])
    for target, calibration in stored.items():
        cells = (_cell(calibration.values.get(name)) for name in names)
        table.add_row(target, _oldest(calibration, names, now), *cells)
    return table


def couplings_overview(
    stored: Mapping[str, Calibration], now: datetime, only: Collection[str] = ()
) -> Table:
    values = {
        coupling: {
            n: Shown(v.value, v.error, v.suspect, bool(v.remark)) for n, v in each.values.items()
        }
        for coupling, each in stored.items()
    }
    units = {n: v.unit for each in stored.values() for n, v in each.values.items()}
    return coupling_table(
        values, units, "age", lambda coupling, names: _oldest(stored[coupling], names, now), only
    )


def _oldest(calibration: Calibration, names: Collection[str], now: datetime) -> str:
    moments = [each.calibrated_at for name, each in calibration.values.items() if name in names]
    if not calibration.values:
        return ""
    return age(min(filter(None, moments)) if moments and all(moments) else None, now)


def values_detail(
    stored: Mapping[str, Calibration], now: datetime, only: Collection[str] = ()
) -> Table:
    table = plain_table([target_heading(stored), "parameter", "value", "unit", "age", "from"])
    for target, calibration in stored.items():
        for name, value in sorted(calibration.values.items()):
            if not only or name in only:
                source = value.task_id or ORIGINS[value.origin]
                table.add_row(
                    target, name, _cell(value), value.unit, age(value.calibrated_at, now), source
                )
                for qubit, size in value.by_qubit.items():
                    table.add_row("", f"  from qubit {qubit}", f"{size:.3g}", value.unit)
    return table


def history_table(
    history: Mapping[str, Sequence[Calibration]], only: Collection[str] = ()
) -> list[str]:
    """Plain text, since laying out a year's thousands of rows as a rich table takes seconds."""
    rows = [
        [
            target_heading(history),
            "rev.",
            "when (UTC)",
            "change",
            "by",
            "parameter",
            "value",
            "unit",
            "",
        ]
    ]
    for target, changes in history.items():
        last_seen = {(n, v.revision): v for change in changes for n, v in change.values.items()}
        for change in changes:
            lead = [
                target,
                str(change.revision),
                f"{change.at:%Y-%m-%d %H:%M:%S}",
                f"{change.cause} {change.commit_id or ''}".strip(),
                printable(change.by),
            ]
            if not change.changed and not only:
                rows.append([*lead, "", "", "", printable(change.reason)])
            for name, value in sorted(change.changed.items()):
                if not only or name in only:
                    # The last record that held a value knows most about it.
                    value = last_seen[name, value.revision]
                    rows.append([*lead, name, str(_cell(value)), value.unit, ""])
                    lead = [""] * len(lead)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cell(value: StoredValue | None) -> RenderableType:
    if value is None:
        return ""
    text = with_error(value.value, value.error)
    return flagged(text, value.suspect, bool(value.remark))
