"""What a backend must do, and how one is found.

A backend's constructor takes the chip, checks its options (raising `BadInputError`) and touches
no instrument, so that a plan can be validated anywhere. Only the device connects.

Failure contract: `InstrumentError` promises that nothing is still playing. Any other exception
leaves that in doubt, and the hardware is quarantined until an operator clears it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.metadata import entry_points
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from qubitune.hardware.program import Port, Program, Readings, Reconfigure
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError, ConflictError, Problem, QubituneError, suggest
from qubitune.model.reading.documents import Document
from qubitune.model.task_spec import DEFAULT_READOUT_NS

OptionsT = TypeVar("OptionsT", bound=BaseModel)


class InstrumentError(Exception):
    """The job failed, and the hardware is known to be idle."""


Band = tuple[float, float]
"""The lowest and the highest frequency, in GHz."""

ANY_BAND = (0.0, math.inf)


class FrequencyChanges(StrEnum):
    """How a channel's frequency may differ between the points of one upload."""

    ANY = "any"
    EVEN_STEPS = "even_steps"
    """Along a sweep's outermost loop."""
    NONE = "none"


@dataclass(frozen=True)
class Capabilities:
    """What a backend can play. A limit that is None, or a target left out, is no limit."""

    load_seconds: float = 0.2
    """What each upload costs before its first shot. This and the other costs include the host's
    own work, since the hardware waits for it. `cost.py` adds them up."""
    point_seconds: float = 0.0
    pulse_seconds: float = 0.0
    """To upload each measurement of a point, and each pulse that it plays."""
    pass_ratio: float = 0.0
    """Seconds to upload each second of one pass through the points, where silence is samples.
    It is for a drive and a readout, and grows in step with more channels."""
    shot_seconds: float = 0.0
    """For each shot of each point, beyond its pulses and its rest."""
    upload_pulses: int | None = None
    upload_ns: float | None = None
    """The pulses, and the length of a pass, that fill an upload. The backend splits a larger
    program itself, but never one point."""
    upload_readouts: int | None = None
    """The measurements that fill an upload. A loop over frequency repeats them for nothing."""
    drive_changes: FrequencyChanges = FrequencyChanges.ANY
    readout_changes: FrequencyChanges = FrequencyChanges.ANY
    sweeps_bias: bool = True
    """False: each set of flux biases is an upload, and no order of shots is kept between them."""
    predistorts: bool = True
    """False: a flux line's pulses cannot be predistorted, so it must state no tail."""
    overlapping_jobs: bool = False
    """False: `run` is called for one batch of compatible programs at a time."""
    interleaves_shots: bool = False
    """True promises the order of shots that `Program` describes, with exactly its rest and no
    reset. Tasks then rest less, and model what each point leaves to the next."""
    sample_period_ns: float = 2.0
    """Every pulse and wait lasts a whole number of these."""
    shortest_ns: float = 0.0
    """Of a pulse or a wait that is played at all."""
    readout_step_ns: float | None = None
    usual_readout_ns: float | None = None
    """The lab's own readout length, which plans use unless they name another."""
    own_readouts_ns: Mapping[str, float] = field(default_factory=dict)
    """In its place, for each qubit that has a length of its own."""
    max_amplitude: float = 1.0
    drive_bands: Mapping[str, Band] = field(default_factory=dict)
    readout_bands: Mapping[str, Band] = field(default_factory=dict)
    retuned_drive_bands: Mapping[str, Band] = field(default_factory=dict)
    retuned_readout_bands: Mapping[str, Band] = field(default_factory=dict)
    """What a program that `retunes` can reach. A target left out here cannot be retuned."""
    cross_bands: Mapping[tuple[str, str], Band] | None = None
    """By control and target, what a cross-resonance channel reaches. A pair left out has none."""
    cross_advice: str = ""
    """What a lab must change for a coupling that has none in either direction."""
    lowers_loops: bool = False
    """False: every sweep arrives in the simple form."""
    ports: frozenset[Port] = frozenset({Port.DRIVE, Port.READOUT})
    several_qubits: bool = False
    """A program may name the channels of other qubits than its own."""
    several_measurements: bool = False
    """A shot may measure a qubit more than once."""
    joins_programs: bool = False
    """It plays the programs that are `aligned_with` each other on one timeline."""
    max_carriers: int | None = None
    """Drive frequencies within one shot."""
    carrier_spans_ghz: Mapping[str, float] = field(default_factory=dict)
    """How far apart those may lie."""
    max_points: int | None = None
    max_shots: int | None = None
    """A program with more points or shots reaches the driver in pieces."""
    configurations: frozenset[str] | None = None
    """The box configurations that it can load."""
    emulated: bool = False
    """The driver's instruments are software, so every output says that it is simulated."""

    @property
    def why_not_joined(self) -> str | None:
        """Reads on from "the backend"."""
        if Port.FLUX in self.ports:
            # Each program would state the other's bias, and neither as the other has it.
            return "joins no qubits on a chip with tunable ones"
        return None if self.joins_programs else "cannot align the programs of several qubits"

    @property
    def keeps_shot_order(self) -> bool:
        """Whether every point follows the one before it, even in a program that is split."""
        return self.interleaves_shots and self.max_points is None

    def readout_ns(self, target: str) -> float:
        return self.own_readouts_ns.get(target) or self.usual_readout_ns or DEFAULT_READOUT_NS

    def band(self, port: Port, target: str, retuned: bool = False) -> Band:
        usual, wider = {
            Port.DRIVE: (self.drive_bands, self.retuned_drive_bands),
            Port.READOUT: (self.readout_bands, self.retuned_readout_bands),
        }.get(port, ({}, {}))
        return (wider.get(target) if retuned else None) or usual.get(target) or ANY_BAND

    def cross_band(self, control: str, target: str) -> Band | None:
        if Port.CROSS not in self.ports:
            return None
        return ANY_BAND if self.cross_bands is None else self.cross_bands.get((control, target))

    def on_grid(self, time_ns: ArrayLike) -> NDArray[np.float64]:
        """The nearest times that can be played."""
        wanted_ns = np.asarray(time_ns, dtype=float)
        near_ns = np.round(wanted_ns / self.sample_period_ns) * self.sample_period_ns
        too_short_ns = self.shortest_ns * (wanted_ns >= self.shortest_ns / 2)
        return np.where(near_ns < self.shortest_ns, too_short_ns, near_ns)


IDEAL = Capabilities(
    overlapping_jobs=True,
    interleaves_shots=True,
    ports=frozenset({Port.DRIVE, Port.READOUT, Port.CROSS}),
    several_qubits=True,
    several_measurements=True,
    joins_programs=True,
)
"""A controller that loads any job in 0.2 s and keeps the order of shots, as the twin does."""


class Backend(Protocol):
    capabilities: Capabilities
    hardware_id: str
    """Names the instruments. Stored values belong to it, and one process at a time drives it."""

    def initial_values(self) -> dict[str, dict[str, float]]:
        """Each target's last known calibration, to start an empty store from."""


class Driver(Backend, Protocol):
    """A backend that plays programs in real time."""

    def connect(self) -> None: ...

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]:
        """Plays each program, at once where it can. An error as a value fails one target."""

    def reconfigure(self, target: str, configuration: str) -> None:
        """Loads the lab's own settings, whatever an interrupted program has left retuned."""

    def close(self) -> None: ...


@runtime_checkable
class BiasingDriver(Protocol):
    """A driver with flux lines. Its `run` sets them as each program states, and may leave them."""

    def restore_biases(self) -> None:
        """Puts every flux line at the lab's own bias. The device calls it after each `run` that
        states a line, however that ended, and on connecting after a crash."""


History = dict[str, float]
"""What a simulator remembers of one target. It starts empty; the device keeps it durably.

A coupling's also holds its qubits' entries as they were at its latest job, under `key_of`."""

DRIFT_S = "drift_s"
"""In a `History`: for how long the chip had drifted by the middle of the job, if it has at all."""


@dataclass(frozen=True)
class Overlap:
    """Another job that was at the device during `share` of this one."""

    target: str
    job: Program | Reconfigure
    share: float
    is_aligned: bool = False
    """Both are parts of one program, and `job` is as it was played."""


@runtime_checkable
class Simulator(Backend, Protocol):
    """A backend that computes its data, so that the device can run it on a virtual clock."""

    def disturbs(self, other: str, target: str) -> bool:
        """Whether a job on `other` can change the data of one on `target` that it overlaps."""

    def simulate(
        self, target: str, program: Program, history: History, overlaps: Sequence[Overlap]
    ) -> Readings:
        """The data of one job. Updates `history` in place, also when it raises."""


@runtime_checkable
class Surveyed(Protocol):
    """A simulator that starts with a survey of its crosstalk, as it does with stale values."""

    def initial_survey(self, qubit: str) -> dict[str, dict[str, float]]:
        """By parameter, the crosstalk from each other qubit."""


def load_backend(chip: Chip) -> Driver | Simulator:
    installed = entry_points(group="qubitune.backends")
    name = chip.backend.name
    if name not in installed.names:
        message = f"no backend '{name}' is installed; {suggest(name, sorted(installed.names))}"
        raise BadInputError([Problem("backend.name", message)])
    with failures_reported(name, "start"):
        try:
            build = installed[name].load()
        except ModuleNotFoundError as error:
            raise BadInputError([Problem("backend.name", lacking(name, error))]) from None
        backend: Driver | Simulator = build(chip)
    return backend


def joins(chip: Chip, capabilities: Capabilities, simulated: bool) -> bool:
    """Whether conflicting qubits may share a program, where their survey allows it."""
    agreed = chip.conflicts.join
    return not capabilities.why_not_joined and (simulated if agreed is None else agreed)


def first_values(chip: Chip, backend: Backend) -> dict[str, dict[str, float]]:
    with failures_reported(chip.backend.name, "give its stored values"):
        return backend.initial_values()


@contextmanager
def failures_reported(backend: str, doing: str) -> Iterator[None]:
    """A backend is the lab's own code, and may fail in any way."""
    try:
        yield
    except QubituneError:
        raise
    except (Exception, SystemExit) as error:
        raise ConflictError(f"the {backend} backend could not {doing}: {named(error)}") from error


def named(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def lacking(backend: str, error: ModuleNotFoundError) -> str:
    fix = f'install it; for a built-in backend, with pip install ".[{backend}]"'
    return f"the {backend} backend needs the module {error.name}; {fix}"


def read_options(given: Mapping[str, object], model: type[OptionsT]) -> OptionsT:
    """The chip file's `backend.options`, checked."""
    document = Document("", dict(given))
    options = document.validate(model)
    if options is None or document.problems:
        found = [(place.lstrip(": "), message) for place, message in document.problems]
        raise BadInputError([Problem(f"backend.options.{at}", message) for at, message in found])
    return options
