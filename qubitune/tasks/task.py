"""The shape of a task: it yields programs, receives their data and returns a finding."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.backend import ANY_BAND, IDEAL, Band, Capabilities
from qubitune.hardware.cost import job_seconds
from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.model.chip import FluxRange
from qubitune.model.grant import Bound
from qubitune.model.session.result import Measured
from qubitune.model.statuses import FitReliability
from qubitune.model.task_spec import RunValue, TaskSpec


@dataclass(frozen=True)
class Context:
    """All that a task knows before its first round."""

    inputs: Mapping[str, float]
    """Every required input, and those optional ones that have a value."""
    run_parameters: Mapping[str, RunValue]
    """Checked against the spec, with its defaults filled in."""
    design: Mapping[str, float] = field(default_factory=dict)
    mux_designs: tuple[Mapping[str, float], ...] = ()
    """The design values of every qubit on this readout line, this one included."""
    max_amplitude: float = 1.0
    seed: int = 0
    """For random sequences. The same context and data must give the same rounds and finding,
    since an interrupted action is continued by replaying its recorded rounds."""
    capabilities: Capabilities = IDEAL
    drive_band: Band = ANY_BAND
    readout_band: Band = ANY_BAND
    """What this qubit's lines reach, with retuned oscillators if the grant allows that."""
    carrier_span_ghz: float = math.inf
    """How far apart the drive frequencies of one shot may lie."""
    output_bounds: Mapping[str, Bound] = field(default_factory=dict)
    """What the grant lets this target commit."""
    qubits: Mapping[str, "Context"] = field(default_factory=dict)
    """For a coupling, its two qubits in the order of its id, each with its `qubit_inputs`."""
    cross_band: Band | None = None
    """For one of those: what it reaches as the control, or None if it may not be that."""
    spectators: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For one of those: the stored frequency and anharmonicity of its other neighbours."""
    may_join: bool = False
    """Its programs that name a `sensitivity` may share the time of other qubits' programs. That
    takes equal timing, so the task should then prefer delays that others would choose too."""
    mates: Mapping[str, "Context"] = field(default_factory=dict)
    """For a task with `mate_inputs`: the granted qubits that share a readout line, a box or a
    coupling with this one. A program may play on them `beside` its own."""
    shares_line: bool = False
    is_coupled: bool = False
    """For one of those: whether it is on the same readout line, and whether they are coupled."""
    flux_range: FluxRange | None = None
    """What a tunable qubit's bias and flux pulse may reach together, under this grant."""

    def seconds_of(self, program: Program) -> float:
        """What the program costs on this backend, as the action's chip time counts it."""
        return job_seconds(program, self.capabilities)

    def on_grid(self, time_ns: ArrayLike) -> NDArray[np.float64]:
        """The nearest times that the backend plays. Build the program and fit with these."""
        return self.capabilities.on_grid(time_ns)


class Estimate(NamedTuple):
    value: float
    error: float
    """One sigma."""


@dataclass(frozen=True)
class Trace:
    """Evidence for a plot, which is drawn only on demand."""

    label: str
    x_label: str
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    fit: NDArray[np.float64] | None = None
    """The model at `x`."""
    _: KW_ONLY
    y_label: str = "signal"
    """A unit in brackets, as in "delay (ns)", is rescaled to suit the numbers."""
    sigma: NDArray[np.float64] | float | None = None
    """The error of each point."""
    model: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    """The model at any x, for a smooth curve."""
    corrected: bool = False
    """`fit` holds more than `model`, such as what the shot before left. Draw the points less it."""
    panel: str = ""
    """Traces that name one panel share its axes."""
    marks: Mapping[str, ArrayLike] = field(default_factory=dict)
    """One place on the x axis or several, by name."""
    left_out: NDArray[np.bool_] | None = None
    """The points that the fit passed over."""
    log_y: bool = False
    x_span: Sequence[float] = ()
    y_span: Sequence[float] = ()
    """Each axis holds these numbers too. `model` is drawn across them."""
    x_names: Sequence[str] = ()
    """For an x that only counts 0, 1, 2 and so on: the name of each."""


@dataclass(frozen=True)
class Map:
    """A sweep in two dimensions. `z` and `fit` have a row for each `y`, a column for each `x`."""

    label: str
    x_label: str
    x: NDArray[np.float64]
    y_label: str
    y: NDArray[np.float64]
    z_label: str
    z: NDArray[np.float64]
    fit: NDArray[np.float64] | None = None
    _: KW_ONLY
    sigma: NDArray[np.float64] | float | None = None
    marks: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)
    """The x and y of one point or of several, by name."""
    log_z: bool = False


@dataclass(frozen=True)
class Clouds:
    """Single shots in the IQ plane."""

    label: str
    shots: Mapping[str, NDArray[np.complex128]]
    """By the name of what was prepared."""
    angle_rad: float = 0.0
    threshold: float | None = None
    """The line between the states is where `Re(shot * exp(-i angle))` has this value."""


Evidence = Trace | Map | Clouds


@dataclass(frozen=True)
class Finding:
    status: str
    """SUCCESS, or one of the failures listed in the task's `task.md`."""
    reason: str
    """What was seen, in a sentence that a physicist can act on."""
    values: Mapping[str, Estimate] = field(default_factory=dict)
    """Only those that the data supports."""
    r2: float = 0.0
    metrics: Mapping[str, float] = field(default_factory=dict)
    reliability: FitReliability = FitReliability.RELIABLE
    suggested_range: tuple[float, float] | None = None
    traces: tuple[Evidence, ...] = ()
    by_qubit: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For those of `values` that are the worst over other qubits, that of each."""

    @property
    def measured(self) -> dict[str, Measured]:
        """The values as they are recorded: only finite ones."""
        return {
            name: Measured(
                value=value, error=abs(error), by_qubit=dict(self.by_qubit.get(name, {}))
            )
            for name, (value, error) in self.values.items()
            if math.isfinite(value) and math.isfinite(error)
        }


Rounds = Generator[Program | Reconfigure, Readings, Finding]


@dataclass(frozen=True)
class Task:
    """What a `task.py` exports as `TASK`."""

    spec: TaskSpec
    measure: Callable[[Context], Rounds]
