"""What passes between a task worker, the hardware lock and the device."""

from datetime import datetime
from typing import NamedTuple

from qubitune.graph.scheduling.joining import Offer, Stage
from qubitune.hardware.alignment import rhythm_of
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.cost import job_seconds
from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.model.chip import qubits_of
from qubitune.model.crosstalk import Tolerated
from qubitune.model.session.result import JobRecord
from qubitune.model.statuses import ExecutionStatus

QUARANTINE_ADVICE = "; check the instruments, then clear the quarantine"


class Job(NamedTuple):
    job_id: str
    operation_id: str
    session_id: str
    target: str
    work: Program | Reconfigure
    seconds: float
    outline: str
    expires_at: datetime
    runner: str | None = None
    remaining_s: float = 0.0
    campaign_id: str | None = None
    offer: Offer | None = None
    stage: Stage | None = None
    group: str | None = None
    """The lock gives the jobs of one aligned program the same."""

    @property
    def beside(self) -> tuple[str, ...]:
        """The other qubits that its own program plays on."""
        return tuple(c.qubit for c in self.work.beside) if isinstance(self.work, Program) else ()

    @property
    def others(self) -> tuple[str, ...]:
        """Those, and the mates whose bias it sweeps."""
        biased = self.work.biased if isinstance(self.work, Program) else ()
        return *self.beside, *(each for each in biased if each not in qubits_of(self.target))

    @property
    def held(self) -> tuple[str, ...]:
        return self.target, *self.others

    @property
    def changes_settings(self) -> bool:
        """Cut off, it may leave an oscillator or a bias where the lab does not have it."""
        return isinstance(self.work, Program) and (self.work.retunes or bool(self.work.flux_lines))


class Restraints(NamedTuple):
    """Which of one session's jobs must not start."""

    paused: frozenset[str]
    """Campaigns, whose jobs wait."""
    cancelled: frozenset[str]
    """Operations, campaigns or the session itself, whose jobs are refused."""

    def cancels(self, job: Job) -> bool:
        return not self.cancelled.isdisjoint((job.operation_id, job.campaign_id, job.session_id))


class JobOutcome(NamedTuple):
    """A record if the job has ended in a known way, else the status that its action ends in."""

    job_id: str
    record: JobRecord | None = None
    readings: Readings = ()
    status: ExecutionStatus = ExecutionStatus.FAILED
    reason: str = ""
    maybe_playing: bool = False


class ClockReading(NamedTuple):
    clock_s: float
    drift_s: float
    """How much of that time a simulated chip has spent drifting."""


def offer_of(work: Program | Reconfigure, tolerated: Tolerated) -> Offer | None:
    if not isinstance(work, Program) or not work.sensitivity or work.beside or work.shared_as:
        return None
    mates = tolerated.get(work.sensitivity)
    return Offer(mates, rhythm) if mates and (rhythm := rhythm_of(work)) else None


def cost_and_outline(work: Program | Reconfigure, capabilities: Capabilities) -> tuple[float, str]:
    seconds = job_seconds(work, capabilities)
    if isinstance(work, Reconfigure):
        return seconds, f"configure {work.configuration}"
    points = "+".join(str(sweep.points) for sweep in work.sweeps)
    return seconds, f"{points} points, {work.shots} shots, {seconds:.6g} s"
