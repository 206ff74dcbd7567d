"""A campaign's outcome, as users see it."""

from typing import Any

from qubitune.model.parameters import DAILY, DAILY_OF_COUPLINGS
from qubitune.model.plan_state import Decision
from qubitune.model.record import Record
from qubitune.model.session.action import Candidate
from qubitune.model.statuses import CampaignStatus, FailureClass, Transition
from qubitune.model.text.notation import html_table, sign_of, with_error
from qubitune.model.text.printable import printable


def counted(qubits: int, couplings: int) -> str:
    """To follow "3 of": "16 qubits", "24 couplings", or "40 qubits and couplings"."""
    kinds = ["qubits"] * bool(qubits or not couplings) + ["couplings"] * bool(couplings)
    return f"{qubits + couplings} {' and '.join(kinds)}"


class Progress(Record):
    status: CampaignStatus
    qubits: int
    couplings: int = 0
    passed: int
    stopped: int
    """These two count qubits and couplings together."""
    nodes_done: int
    """Of the straight paths; a qubit that stopped, unless by a cancel, counts as all its nodes."""
    nodes: int
    actions_used: int
    max_actions: int
    chip_seconds: float
    """From the first job's start to the last one's end, with every pause and wait."""
    played_seconds: float | None = None
    """The part of that in which any job played. A summary of an earlier release lacks it."""

    @property
    def targets(self) -> int:
        return self.qubits + self.couplings

    @property
    def counted(self) -> str:
        return counted(self.qubits, self.couplings)

    @property
    def played(self) -> str:
        """To follow the chip time in a sentence."""
        return "" if self.played_seconds is None else f" ({self.played_seconds:.0f} s playing)"


class QubitReport(Record):
    transition: Transition
    reason: str
    failure_class: FailureClass | None
    node_path: list[str]
    completed_nodes: int
    committed: dict[str, float]
    errors: dict[str, float]
    """One sigma."""
    units: dict[str, str]
    suspect: dict[str, str] = {}
    """The committed values that should not be relied on today, and why."""
    remarks: dict[str, str] = {}
    """The committed values that are poor or have moved far."""
    unresolved_failure: str | None = None
    """What stands against the qubit today, from this campaign or another."""
    uncommitted: list[Candidate]
    """Accepted by the gates, but written nowhere."""
    commit_ids: list[str]
    planner_decisions: list[Decision]
    jobs: list[tuple[float, float]]
    measured_at_job: dict[str, int]
    measured_at_drift_s: dict[str, float] = {}
    truth: dict[str, Any] | None = None

    def shown(self, name: str) -> str:
        """A committed value with its error; ? if it is suspect, and ! if it is remarked on."""
        if name not in self.committed:
            return ""
        sign = sign_of(name in self.suspect, name in self.remarks)
        return with_error(self.committed[name], self.errors[name]) + sign

    @property
    def notes(self) -> list[str]:
        stop = self.unresolved_failure if self.transition is Transition.PASS else self.reason
        said = (*self.suspect.items(), *self.remarks.items())
        return [*filter(None, [stop]), *(f"{name} {note}" for name, note in said)]


class CampaignReport(Record):
    """The defaults describe a run that selected no qubit."""

    session_id: str | None = None
    campaign_id: str | None = None
    name: str = ""
    chip_id: str
    simulated: bool
    status: CampaignStatus = CampaignStatus.FINISHED
    chip_seconds: float = 0.0
    played_seconds: float = 0.0
    actions_used: int = 0
    max_actions: int = 0
    qubits: dict[str, QubitReport] = {}
    couplings: dict[str, QubitReport] = {}

    @property
    def targets(self) -> dict[str, QubitReport]:
        return self.qubits | self.couplings

    def __repr__(self) -> str:
        """Short, because a notebook prints it."""
        chip = f"{self.chip_id} (simulated)" if self.simulated else self.chip_id
        return (
            f"{printable(self.name)} on {chip}: {len(self.targets) - len(self.needs_a_person)} of "
            f"{counted(len(self.qubits), len(self.couplings))} passed "
            f"in {self.chip_seconds:.1f} s of chip time, "
            f"with {self.actions_used} of {self.max_actions} actions; "
            f"the hardware played for {self.played_seconds:.1f} s"
        )

    __str__ = __repr__

    def _repr_html_(self) -> str:
        tables = (
            [_html_table("qubit", self.qubits, str(self))]
            if self.qubits or not self.couplings
            else []
        )
        if self.couplings:
            tables.append(_html_table("coupling", self.couplings, "" if tables else str(self)))
        return "".join(tables)

    @property
    def needs_a_person(self) -> dict[str, QubitReport]:
        return {t: q for t, q in self.targets.items() if q.transition is not Transition.PASS}

    def to_json(self) -> dict[str, Any]:
        """`truth` is there only for a simulated chip."""
        hidden = {"measured_at_job", "measured_at_drift_s", *(() if self.simulated else ["truth"])}
        return self.model_dump(
            mode="json", exclude={kind: {"__all__": hidden} for kind in ("qubits", "couplings")}
        )


def _html_table(kind: str, reports: dict[str, QubitReport], caption: str) -> str:
    units = {name: unit for each in reports.values() for name, unit in each.units.items()}
    names = [name for name in units if name in DAILY | DAILY_OF_COUPLINGS] or list(units)
    headings = [kind, "result", *(f"{name} {units[name]}" for name in names), ""]
    stopped_first = sorted(reports.items(), key=lambda item: item[1].transition is Transition.PASS)
    rows = [
        [target, each.transition, *map(each.shown, names), "; ".join(each.notes)]
        for target, each in stopped_first
    ]
    return html_table(caption, headings, rows)
