"""How numbers, qubits, text and tables look in a terminal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qubitune.model.chip import NOTHING_TO_RUN_ON, is_coupling, target_order, target_term
from qubitune.model.text.printable import printable

Lines = str | Iterable[str]

NOTHING_TO_DO = f"There is nothing to do: the targets select {NOTHING_TO_RUN_ON}."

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
_MAX_COLUMNS, _COLUMN_WIDTH = 8, 11


class _Terminal(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def terminal(stderr: bool = False) -> Console:
    """Each string, in a table too, is one line and never markup. A log's lines are never cut."""
    console = _Terminal(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def age(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "unknown"
    seconds = max((now - moment).total_seconds(), 0)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def spans(targets: Iterable[str]) -> str:
    """As a selection: 0, 1, 2, 5, A1 and the coupling 1-4 as 0-2,5,A1,coupling:1-4."""
    runs: list[list[str]] = []
    for target in sorted(targets, key=target_order):
        if runs and target.isdigit() and runs[-1][-1] == str(int(target) - 1):
            runs[-1].append(target)
        else:
            runs.append([target])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else target_term(run[0]) for run in runs)


def qubits_and_couplings(targets: Iterable[str]) -> tuple[list[str], list[str]]:
    ordered = sorted(targets, key=target_order)
    return [t for t in ordered if not is_coupling(t)], [t for t in ordered if is_coupling(t)]


def in_words(targets: Iterable[str]) -> str:
    """For a sentence: "qubits 0-2 and coupling 0-2". The plural tells a range from a pair."""
    qubits, couplings = qubits_and_couplings(targets)
    kinds = ("qubit", qubits, spans(qubits)), ("coupling", couplings, ",".join(couplings))
    return " and ".join(
        f"{kind}{'s' * (len(own) > 1)} {listed}" for kind, own, listed in kinds if own
    )


def capitalised(words: str) -> str:
    """Qubits' own names keep their case."""
    return words[:1].upper() + words[1:]


def target_heading(targets: Iterable[str]) -> str:
    """Over a column of ids."""
    qubits, couplings = qubits_and_couplings(set(targets))
    return "qubit" if not couplings else "target" if qubits else "coupling"


def plain_table(headings: Sequence[Lines]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(_cell(heading), overflow="fold")
    return table


def fitting_columns(names: Collection[str], console: Console) -> list[str]:
    ranked = [name for name in _HEADLINES if name in names]
    ranked += [name for name in names if name not in _HEADLINES]
    return ranked[: min(max((console.width - 14) // _COLUMN_WIDTH, 1), _MAX_COLUMNS)]


def heading(name: str, unit: str) -> tuple[str, str]:
    return _HEADLINES.get(name, name), unit


def labelled(rows: Mapping[str, Lines]) -> Table:
    """Leaves out the rows that are empty."""
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, lines in rows.items():
        if cell := _cell(lines):
            table.add_row(label, cell)
    return table


def _cell(lines: Lines) -> Text:
    filled = filter(None, [lines] if isinstance(lines, str) else lines)
    return Text("\n".join(map(printable, filled)))
