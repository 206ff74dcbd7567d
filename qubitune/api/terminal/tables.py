"""A campaign's grant and its results, as tables for a terminal."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from qubitune.api.terminal.coupling_tables import Shown, coupling_table
from qubitune.api.terminal.formatting import (
    NOTHING_TO_DO,
    Lines,
    capitalised,
    fitting_columns,
    heading,
    in_words,
    labelled,
    plain_table,
    qubits_and_couplings,
    spans,
)
from qubitune.api.terminal.value_notes import flagged, notes_on_report
from qubitune.model.chip import Chip
from qubitune.model.grant import Bound, Bounds
from qubitune.model.parameters import ANY_SIZE
from qubitune.model.session.report import CampaignReport, QubitReport
from qubitune.model.statuses import FailureClass, Transition
from qubitune.model.text.notation import with_error

if TYPE_CHECKING:
    from qubitune.api.setup.preparation import Prepared

_MOST_LISTED = 4
_RESULTS = {
    Transition.PASS: Text("pass", "green"),
    Transition.RETRY: Text("retry", "yellow"),
    Transition.ROLLBACK: Text("rollback", "red"),
    Transition.HUMAN_ESCALATION: Text("person", "red"),
}


def _units(reports: Mapping[str, QubitReport]) -> dict[str, str]:
    return {name: unit for each in reports.values() for name, unit in each.units.items()}


def _qubit_table(qubits: Mapping[str, QubitReport], console: Console) -> Table:
    units = _units(qubits)
    names = fitting_columns(units, console)
    table = plain_table(["qubit", "result", *(heading(name, units[name]) for name in names)])
    for target, qubit in qubits.items():
        cells = (
            flagged(
                with_error(qubit.committed[name], qubit.errors[name]),
                name in qubit.suspect,
                name in qubit.remarks,
            )
            if name in qubit.committed
            else ""
            for name in names
        )
        table.add_row(target, _RESULTS[qubit.transition], *cells)
    return table


def _coupling_table(couplings: Mapping[str, QubitReport]) -> Table:
    values = {
        coupling: {
            name: Shown(value, each.errors[name], name in each.suspect, name in each.remarks)
            for name, value in each.committed.items()
        }
        for coupling, each in couplings.items()
    }
    return coupling_table(
        values, _units(couplings), "result", lambda each, _: _result(couplings[each])
    )


def _result(coupling: QubitReport) -> Text:
    lacks_a_qubit = coupling.failure_class is FailureClass.MISSING_PREREQUISITE
    return (
        Text("skipped", "dim")
        if lacks_a_qubit and not coupling.jobs
        else _RESULTS[coupling.transition]
    )


def print_report(report: CampaignReport, console: Console) -> None:
    if not report.targets:
        console.print(NOTHING_TO_DO)
        return
    if report.qubits:
        console.print(_qubit_table(report.qubits, console))
    if report.couplings:
        console.line(bool(report.qubits))
        console.print(_coupling_table(report.couplings))
    if _units(report.targets):
        console.print(
            "Brackets hold one sigma. `qubitune params` shows every stored value.", style="dim"
        )
    for note in notes_on_report(report):
        console.print(note, soft_wrap=True)
    by_reason: dict[str, list[str]] = {}
    for target, qubit in report.needs_a_person.items():
        cause = f" ({qubit.failure_class.replace('_', ' ')})" if qubit.failure_class else ""
        by_reason.setdefault(f"{cause}: {qubit.reason}", []).append(target)
    if by_reason:
        console.line()
        console.print("Needs a person", style="bold red")
    for reason, targets in by_reason.items():
        console.print(f"  {capitalised(in_words(targets))}{reason}", soft_wrap=True)
    console.line()
    console.print(f"{report}.", style="bold", soft_wrap=True)


def grant_table(prepared: "Prepared", chip: Chip, simulated: bool) -> Table:
    grant = prepared.grant
    seconds = f", {grant.max_chip_seconds:g} s of hardware time" if grant.max_chip_seconds else ""
    qubits, couplings = qubits_and_couplings(grant.qids)
    rows: dict[str, Lines] = {
        "Chip": f"{chip.id}, " + ("simulated" if simulated else f"on {chip.backend.name}"),
        "Qubits": f"{spans(qubits)} ({len(qubits)})" * bool(qubits),
        "Couplings": f"{','.join(couplings)} ({len(couplings)})" * bool(couplings),
        "Plans": (
            f"{_counted(each.targets)}: {plan.name}: "
            f"{' > '.join(n.id for n in plan.straight_path())}"
            for each in prepared.request.assignments
            for plan in each.plans
        ),
        "Tasks": ", ".join(grant.allowed_tasks),
        "Estimate": f"{prepared.straight_actions} actions and about "
        f"{prepared.estimated_chip_seconds:.0f} s of chip time if nothing fails",
        "Joining": _joining(prepared),
        "Budget": f"{grant.max_actions} actions{seconds}; expires after "
        f"{grant.expires_in_seconds / 3600:g} h",
        "Autonomy": f"{grant.autonomy}, up to {grant.max_rounds_per_target} rounds a node",
        "Reconfigure": "allowed" if grant.allow_reconfigure else "not allowed",
        "Flux range": "{:g}..{:g}".format(*grant.flux_range) if grant.flux_range else "",
        **_bound_rows("", grant),
        "Quality gates": _bounds(grant.quality_gates),
        **{f"Gates for {task}": _bounds(gates) for task, gates in grant.task_quality_gates.items()},
    }
    for target, bounds in grant.qubit_bounds.items():
        rows |= _bound_rows(f" on {target}", bounds)
    return labelled(rows)


def _joining(prepared: "Prepared") -> Lines:
    if (alone := prepared.unsurveyed) is None:
        return ""
    surveyed = prepared.qubits - len(alone)
    together = (
        f"{surveyed} qubits play together as their survey allows, which shortens the estimate"
    )
    apart = f"{spans(alone)} take turns, for want of a survey that holds; run the plan `survey`"
    return [together] * bool(surveyed) + [apart] * bool(alone)


def _counted(targets: Collection[str]) -> str:
    """Couplings have no ranges, so that a chip's worth would fill the screen for each plan."""
    _, couplings = qubits_and_couplings(targets)
    return f"{len(couplings)} couplings" if len(couplings) > _MOST_LISTED else spans(targets)


def _bound_rows(scope: str, bounds: Bounds) -> dict[str, str]:
    return {
        f"May write{scope}": _bounds(bounds.output_bounds),
        f"May override{scope}": _bounds(bounds.input_bounds),
        f"May set{scope}": _bounds(bounds.sweep_bounds),
    }


def _bounds(bounds: Mapping[str, Bound]) -> str:
    return ", ".join(f"{name}{_range(bound)}" for name, bound in bounds.items())


def _range(bound: Bound) -> str:
    if (bound.minimum, bound.maximum) in ((None, None), (-ANY_SIZE, ANY_SIZE)):
        return ""
    sides = "..".join(
        "" if side is None else f"{side:g}" for side in (bound.minimum, bound.maximum)
    )
    if bound.relative_to:
        return f" {bound.relative_to}{'×' if bound.by == 'factor' else '+'}({sides})"
    return f" {sides}"
