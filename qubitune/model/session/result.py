"""What a measurement leaves behind."""

from pydantic import Field

from qubitune.model.record import Record
from qubitune.model.statuses import FailureClass, FitReliability


class JobRecord(Record):
    """One hardware job, on the device's clock. It has no end while its fate is unknown."""

    target: str
    outline: str
    """The program's size, to recognise it when an action is replayed."""
    start_s: float
    end_s: float | None = None
    raw_data: str | None = None
    error: str | None = None
    missing_configuration: bool = False
    history_index: int = 0
    """How many programs a simulator had run on the target, this one included."""
    drift_s: float = 0.0
    """For how long a simulated chip had drifted by the middle of the job."""
    joined: int = Field(default=0, exclude_if=lambda count: not count)
    """How many other qubits played in the same aligned program."""
    own_seconds: float | None = Field(default=None, exclude_if=lambda seconds: seconds is None)
    """What it would have taken alone, if it was joined with other jobs."""

    @property
    def seconds(self) -> float:
        return 0.0 if self.end_s is None else self.end_s - self.start_s

    @property
    def charged_seconds(self) -> float:
        """A qubit does not pay for the time that those beside it needed."""
        return self.seconds if self.own_seconds is None else self.own_seconds


class Measured(Record):
    value: float
    error: float
    by_qubit: dict[str, float] = Field(default_factory=dict, exclude_if=lambda each: not each)
    """For a value that is the worst over other qubits, that of each."""


class TaskResult(Record):
    status: str
    reason: str
    failure_class: FailureClass | None = None
    values: dict[str, Measured] = {}
    metrics: dict[str, float] = {}
    reliability: FitReliability = FitReliability.NO_FIT
    suggested_range: tuple[float, float] | None = None
    traces: str | None = None
    """The hash of the raw-data file with the fitted traces."""
