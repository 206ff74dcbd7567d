"""Marks on values in a terminal, and the lines that say why."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from rich.text import Text

from qubitune.api.terminal.formatting import capitalised, in_words, spans
from qubitune.model.chip import is_coupling
from qubitune.model.parameters import DAILY, DAILY_OF_COUPLINGS
from qubitune.model.session.report import CampaignReport
from qubitune.model.statuses import Transition
from qubitune.model.text.notation import sign_of
from qubitune.model.two_qubit_gates import gate_kind
from qubitune.model.values.stored import Calibration

# A whole chip's worth would bury the table above.
_MOST_LINES = 12
_HEADLINES = DAILY | DAILY_OF_COUPLINGS


def flagged(number: str, is_suspect: bool, has_remark: bool) -> Text | str:
    sign = sign_of(is_suspect, has_remark)
    return Text(number + sign, "yellow") if sign else number


def notes_on_values(stored: Mapping[str, Calibration], only: Collection[str] = ()) -> list[str]:
    doubts, remarks = [], []
    for target, calibration in stored.items():
        shown = [(n, v) for n, v in calibration.values.items() if not only or n in only]
        doubts += [(target, name, each.doubt) for name, each in shown if each.doubt]
        remarks += [(target, name, each.remark) for name, each in shown if each.remark]
    failures = {target: each.failure for target, each in stored.items()}
    return [*_lines("? Suspect", doubts), *_lines("! Note", remarks), *_failed(failures)]


def notes_on_overview(stored: Mapping[str, Calibration]) -> Iterator[str]:
    """Gives reasons for the daily values, and only names the others."""
    yield from notes_on_values(stored, _HEADLINES)
    others = [
        (target, name)
        for target, calibration in stored.items()
        for name, each in calibration.values.items()
        if each.suspect and name not in _HEADLINES and not _is_said_of_its_gate(name, calibration)
    ]
    if others:
        targets, names = zip(*others, strict=True)
        yield f"Also suspect, among {in_words(set(targets))}: {', '.join(dict.fromkeys(names))}"


def _is_said_of_its_gate(name: str, calibration: Calibration) -> bool:
    gate = calibration.values.get(gate_kind(calibration.values).amplitude)
    return gate is not None and gate.doubt == calibration.values[name].doubt


def notes_on_report(report: CampaignReport) -> list[str]:
    qubits = report.targets.items()
    doubts = [(target, *each) for target, qubit in qubits for each in qubit.suspect.items()]
    remarks = [(target, *each) for target, qubit in qubits for each in qubit.remarks.items()]
    failures = {t: q.unresolved_failure for t, q in qubits if q.transition is Transition.PASS}
    return [*_lines("? Suspect", doubts), *_lines("! Note", remarks), *_failed(failures)]


def _lines(label: str, notes: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    """One for all the values, and all the qubits, that share a reason."""
    names: dict[tuple[str, str], list[str]] = {}
    for target, name, reason in notes:
        names.setdefault((target, reason), []).append(name)
    targets: dict[str, list[str]] = {}
    for (target, reason), named in names.items():
        targets.setdefault(f"{_subject(named)} {reason}", []).append(target)
    for text, qubits in list(targets.items())[:_MOST_LINES]:
        yield f"{label}, {in_words(qubits)}: {text}"
    if more := {target for qubits in list(targets.values())[_MOST_LINES:] for target in qubits}:
        yield f"{label}: `qubitune params --targets` with fewer qubits says more of {spans(more)}"


def _subject(names: list[str]) -> str:
    """A gate's values turn suspect together."""
    if len(names) == 1:
        return names[0]
    return "its gate" if gate_kind(names).reversed in names else f"{', '.join(names)}: each"


def _failed(failures: Mapping[str, str | None]) -> Iterator[str]:
    """One qubit's failure skips all of its couplings, which then share a line."""
    lines: dict[tuple[str, str], list[str]] = {}
    for target, failure in failures.items():
        if failure:
            lines.setdefault(("" if is_coupling(target) else target, failure), []).append(target)
    for (_, failure), targets in lines.items():
        verb = "have" if len(targets) > 1 else "has"
        yield f"{capitalised(in_words(targets))} {verb} an unresolved failure: {failure}"
