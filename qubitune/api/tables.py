"""Results, grants and stored values as tables for a terminal."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from qubitune.model.chip import Chip
from qubitune.model.grant import Bound, Bounds
from qubitune.model.report import CampaignReport
from qubitune.model.statuses import Transition
from qubitune.model.stored import Calibration, StoredValue

if TYPE_CHECKING:
    from qubitune.api.preparation import Prepared

_HEADLINES = {
    "qubit_frequency": "frequency",
    "t1": "T1",
    "t2_echo": "T2 echo",
    "t2_star": "T2*",
    "average_gate_fidelity": "gate fid.",
    "average_readout_fidelity": "readout fid.",
    "control_amplitude": "drive ampl.",
    "hpi_amplitude": "π/2 ampl.",
}
_RESULTS = {
    Transition.PASS: Text("pass", "green"),
    Transition.RETRY: Text("retry", "yellow"),
    Transition.ROLLBACK: Text("rollback", "red"),
    Transition.HUMAN_ESCALATION: Text("person", "red"),
}
_MAX_COLUMNS, _COLUMN_WIDTH = 8, 11


def terminal() -> Console:
    """Text from users is never read as markup, and a log's lines are never cut."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def with_error(value: float, error: float | None) -> str:
    """8.060121(3) is 8.060121 ± 0.000003."""
    if not error:
        return f"{value:.7g}"
    decimals = min(max(-math.floor(math.log10(error / 2)), 0), 12)
    return f"{value:.{decimals}f}({round(error * 10**decimals)})"


def age(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "unknown"
    seconds = max((now - moment).total_seconds(), 0)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def print_report(report: CampaignReport, console: Console) -> None:
    if not report.qubits:
        console.print("No qubit is selected, so there was nothing to do.")
        return
    units = {name: unit for qubit in report.qubits.values() for name, unit in qubit.units.items()}
    names = _columns(units, console)
    table = _table(["qubit", "result", *(_heading(name, units[name]) for name in names)])
    for target, qubit in report.qubits.items():
        cells = (
            with_error(qubit.committed[name], qubit.errors[name]) if name in qubit.committed else ""
            for name in names
        )
        table.add_row(target, _RESULTS[qubit.transition], *cells)
    console.print(table)
    if units:
        console.print(
            "Brackets hold one sigma. `qubitune params` shows every stored value.", style="dim"
        )
    by_reason: dict[str, list[str]] = {}
    for target, qubit in report.needs_a_person.items():
        cause = f" ({qubit.failure_class.replace('_', ' ')})" if qubit.failure_class else ""
        by_reason.setdefault(f"{cause}: {qubit.reason}", []).append(target)
    if by_reason:
        console.print("\nNeeds a person", style="bold red")
    for reason, targets in by_reason.items():
        console.print(f"  Qubit {spans(targets)}{reason}", soft_wrap=True)
    console.print(f"\n{report}.", style="bold", soft_wrap=True)


def grant_table(prepared: "Prepared", chip: Chip, simulated: bool) -> Table:
    grant = prepared.grant
    seconds = f", {grant.max_chip_seconds:g} s of hardware time" if grant.max_chip_seconds else ""
    rows = {
        "Chip": f"{chip.id}, " + ("simulated" if simulated else f"on {chip.backend.name}"),
        "Qubits": f"{spans(grant.qids)} ({len(grant.qids)})",
        "Plans": "\n".join(
            f"{spans(each.targets)}: {plan.name}: {' > '.join(n.id for n in plan.straight_path())}"
            for each in prepared.request.assignments
            for plan in each.plans
        ),
        "Tasks": ", ".join(grant.allowed_tasks),
        "Estimate": f"{prepared.straight_actions} actions and about "
        f"{prepared.estimated_chip_seconds:.0f} s of chip time if nothing fails",
        "Budget": f"{grant.max_actions} actions{seconds}; expires after "
        f"{grant.expires_in_seconds / 3600:g} h",
        "Autonomy": f"{grant.autonomy}, up to {grant.max_rounds_per_target} rounds a node",
        "Reconfigure": "allowed" if grant.allow_reconfigure else "not allowed",
        **_bound_rows("", grant),
        "Quality gates": _bounds(grant.quality_gates),
        **{f"Gates for {task}": _bounds(gates) for task, gates in grant.task_quality_gates.items()},
    }
    for target, bounds in grant.qubit_bounds.items():
        rows |= _bound_rows(f" on {target}", bounds)
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows.items():
        if text:
            table.add_row(label, Text(text))
    return table


def values_overview(
    stored: Mapping[str, Calibration], now: datetime, console: Console, only: Collection[str] = ()
) -> Table:
    """A row a qubit. The age is that of the oldest value shown."""
    units = {n: v.unit for each in stored.values() for n, v in each.values.items()}
    names = list(only) or _columns(units, console)
    table = _table(["qubit", "age", *(_heading(name, units.get(name, "")) for name in names)])
    for target, calibration in stored.items():
        shown = [calibration.values.get(name) for name in names]
        moments = [value.calibrated_at for value in shown if value]
        oldest = min(filter(None, moments)) if moments and all(moments) else None
        table.add_row(target, age(oldest, now), *(_cell(value) for value in shown))
    return table


def values_detail(
    stored: Mapping[str, Calibration], now: datetime, only: Collection[str] = ()
) -> Table:
    table = _table(["qubit", "parameter", "value", "unit", "age", "from"])
    for target, calibration in stored.items():
        for name, value in sorted(calibration.values.items()):
            if not only or name in only:
                source = value.task_id or "import"
                table.add_row(
                    target, name, _cell(value), value.unit, age(value.calibrated_at, now), source
                )
    return table


def history_table(
    history: Mapping[str, Sequence[Calibration]], only: Collection[str] = ()
) -> Table:
    table = _table(["qubit", "when (UTC)", "change", "by", "parameter", "value", "unit"])
    for target, changes in history.items():
        for change in changes:
            lead = (target, f"{change.at:%Y-%m-%d %H:%M:%S}", change.cause, Text(change.by))
            if not change.changed and not only:
                table.add_row(*lead)
            for name, value in sorted(change.changed.items()):
                if not only or name in only:
                    table.add_row(*lead, name, _cell(value), value.unit)
    return table


def spans(targets: Iterable[str]) -> str:
    """0, 1, 2, 5 as 0-2,5."""
    runs: list[list[int]] = []
    for number in sorted(map(int, targets)):
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    return table


def _columns(names: Collection[str], console: Console) -> list[str]:
    ranked = [name for name in _HEADLINES if name in names]
    ranked += [name for name in names if name not in _HEADLINES]
    return ranked[: min(max((console.width - 14) // _COLUMN_WIDTH, 1), _MAX_COLUMNS)]


def _heading(name: str, unit: str) -> str:
    return f"{_HEADLINES.get(name, name)}\n{unit}"


def _cell(value: StoredValue | None) -> RenderableType:
    if value is None:
        return ""
    text = with_error(value.value, value.error)
    return Text(f"{text}?", "yellow") if value.suspect else text


def _bound_rows(scope: str, bounds: Bounds) -> dict[str, str]:
    return {
        f"May write{scope}": _bounds(bounds.output_bounds),
        f"May override{scope}": _bounds(bounds.input_bounds),
        f"May set{scope}": _bounds(bounds.sweep_bounds),
    }


def _bounds(bounds: Mapping[str, Bound]) -> str:
    return ", ".join(f"{name}{_range(bound)}" for name, bound in bounds.items())


def _range(bound: Bound) -> str:
    if bound.minimum is None and bound.maximum is None:
        return ""
    sides = "..".join(
        "" if side is None else f"{side:g}" for side in (bound.minimum, bound.maximum)
    )
    if bound.relative_to:
        return f" {bound.relative_to}{'×' if bound.by == 'factor' else '+'}({sides})"
    return f" {sides}"
