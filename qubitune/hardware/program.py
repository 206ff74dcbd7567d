"""The pulse program: all that a task can ask of any backend.

Conventions, with frequencies in GHz and times in ns:

- Every carrier's phase is zero at the start of a shot and runs on through waits.
- In the frame of its carrier a pulse adds `(Ω/2)·(s(t)·exp(iφ)·a† + h.c.)`, where Ω is
  proportional to `amplitude` and φ is `phase_rad` plus all earlier `ShiftPhase` angles of its
  channel. So φ = 0 turns the qubit about +X and φ = π/2 about +Y.
- `s(t) = e(t) + i·beta·de/dt`, with `e` the shape's envelope and beta in ns.
- Each channel has its own clock, so steps on different channels play at once. `Align`, `Measure`
  and each block of a `Repeat` or `Lookup` wait for all the channels that they concern.
- A flux pulse adds to its line's bias, in the same units. Its amplitude has a sign.
- Shots are interleaved: the program plays each of its points once, in order, `shots` times over.
  A backend that cannot promise this says so in its capabilities, and tasks then rest for longer.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.model.crosstalk import Sensitivity
from qubitune.model.parameters import usual_form
from qubitune.model.task_spec import BASE_CONFIGURATION

Swept = float | NDArray[np.float64]
"""One value for the whole sweep, or an array with an axis for each of its loops."""

ShapeKind = Literal["square", "flat_top", "gaussian"]

DEFAULT_REST_NS = 153_600.0


@dataclass(frozen=True)
class Shape:
    """A pulse's envelope. Build one with `flat_top` or `gaussian`, or take a constant."""

    kind: ShapeKind
    ramp_ns: float = 0.0
    sigma: float = 0.0
    lowered: float = 0.0

    SQUARE: ClassVar["Shape"]
    FLAT_TOP: ClassVar["Shape"]
    GAUSSIAN: ClassVar["Shape"]

    @staticmethod
    def flat_top(ramp_ns: float) -> "Shape":
        """Raised-cosine ramps of that length, or of half the pulse if that is less."""
        return shape_of("flat_top", ramp_ns, 0.0, 0.0) if ramp_ns else Shape.SQUARE

    @staticmethod
    def gaussian(sigma: float, lowered: float) -> "Shape":
        """`sigma` is a share of the pulse's length. `lowered` is 1 for a bell that is shifted and
        scaled to run from 0 to 1 and back, and 0 for one that is only cut off."""
        return shape_of("gaussian", 0.0, sigma, lowered)

    def __reduce__(self) -> tuple[Any, ...]:
        return shape_of, (self.kind, self.ramp_ns, self.sigma, self.lowered)


@cache
def shape_of(kind: ShapeKind, ramp_ns: float, sigma: float, lowered: float, /) -> Shape:
    """Equal shapes are one object in every process, so that `shape is Shape.SQUARE` holds."""
    return Shape(kind, ramp_ns, sigma, lowered)


Shape.SQUARE = shape_of("square", 0.0, 0.0, 0.0)
Shape.FLAT_TOP = Shape.flat_top(*usual_form("hpi")[1:])
Shape.GAUSSIAN = Shape.gaussian(*usual_form("drag_hpi")[1:])


def envelope(shape: Shape, duration_ns: Swept, time_ns: NDArray[np.float64]) -> NDArray[np.float64]:
    """The shape's height at times within a pulse."""
    from_edge_ns = np.minimum(time_ns, duration_ns - time_ns)
    if shape.kind == "flat_top":
        ramp_ns = np.minimum(shape.ramp_ns, duration_ns / 2)
        return np.asarray(np.sin(np.pi / 2 * np.minimum(from_edge_ns / ramp_ns, 1.0)) ** 2)
    if shape.kind == "gaussian":
        bell = np.exp(-0.5 * ((0.5 - from_edge_ns / duration_ns) / shape.sigma) ** 2)
        floor = shape.lowered * math.exp(-0.125 / shape.sigma**2)
        return np.asarray((bell - floor) / (1 - floor))
    return np.ones_like(time_ns)


def waveform(shape: Shape, duration_ns: Swept, beta: Swept, count: int) -> NDArray[np.complex128]:
    """`s(t)` in `count` equal slices of the pulse, which are the first axis."""
    slice_ns = np.asarray(duration_ns / count)
    marks = np.multiply.outer(np.arange(2 * count + 1) / 2, slice_ns)
    heights = envelope(shape, duration_ns, marks)
    return np.asarray(heights[1::2] + 1j * beta * np.diff(heights[::2], axis=0) / slice_ns)


class Port(StrEnum):
    DRIVE = "drive"
    FLUX = "flux"
    READOUT = "readout"
    CROSS = "cross-resonance"
    """A control's drive line again, with a clock and a phase of its own, for the frequency of the
    coupling's other qubit."""


class Channel(NamedTuple):
    port: Port
    qubit: str | None = None
    """None is the qubit that the program is for. A coupling's program names each qubit."""


DRIVE, FLUX, READOUT = map(Channel, (Port.DRIVE, Port.FLUX, Port.READOUT))


@dataclass(frozen=True, eq=False)
class Play:
    """A pulse. One on a flux channel has no carrier, so its frequency is 0."""

    frequency_ghz: Swept
    amplitude: Swept
    duration_ns: Swept
    shape: Shape = Shape.SQUARE
    phase_rad: Swept = 0.0
    beta: Swept = 0.0
    channel: Channel = DRIVE


@dataclass(frozen=True, eq=False)
class Wait:
    duration_ns: Swept
    channel: Channel = DRIVE


@dataclass(frozen=True, eq=False)
class ShiftPhase:
    """Adds to the phase of every later pulse of the channel in this shot."""

    angle_rad: Swept
    channel: Channel = DRIVE


@dataclass(frozen=True, eq=False)
class Bias:
    """Holds a flux line at this level for the whole shot, readout included, in place of the bias
    that the program states. It takes no time, and comes before the sweep's other steps.

    A qubit's program may name one of its task's `mates` here, and nowhere else.
    """

    level: Swept
    channel: Channel = FLUX


@dataclass(frozen=True, eq=False)
class Measure:
    """The lab's readout pulse with these settings, integrated to one IQ value.

    Its envelope, window and kernel are the backend's. It starts when every channel of its qubit
    is free, and they all wait for its end.
    """

    frequency_ghz: Swept
    amplitude: Swept
    duration_ns: float
    channel: Channel = READOUT


@dataclass(frozen=True, eq=False)
class Align:
    """Makes these channels wait for the latest of them; all channels, if none is named."""

    channels: tuple[Channel, ...] = ()


@dataclass(frozen=True, eq=False)
class Repeat:
    steps: tuple["Step", ...]
    count: int | NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Lookup:
    """At each point of the innermost loop, plays the blocks that its index list names.

    Blocks are not swept.
    """

    blocks: tuple[tuple["Step", ...], ...]
    indices: tuple[NDArray[np.signedinteger], ...]


Step = Play | Wait | ShiftPhase | Bias | Measure | Align | Repeat | Lookup
StepT = TypeVar("StepT", bound=Step)


class Loop(NamedTuple):
    name: str
    length: int


@dataclass(frozen=True, eq=False)
class Sweep:
    """Steps and then a measurement, played at each point of its loops.

    In the simple form it names no loop, and all of its arrays have one length. Otherwise `loops`
    go from the outermost in, and each array has an axis for each loop, of length 1 where that
    loop leaves it alone. Points, and their readings, are in the order in which they play.
    """

    steps: tuple[Step, ...]
    measure: Measure
    loops: tuple[Loop, ...] = ()

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return *self.steps, self.measure

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """Of its loops. The simple form has one."""
        shapes = set(_swept_shapes(self.all_steps, max(len(self.loops), 1)))
        if not self.loops:
            if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
                raise ValueError(f"swept values differ in length: {sorted(shapes)}")
            return shapes.pop() if shapes else (1,)
        lengths = tuple(loop.length for loop in self.loops)
        for shape in shapes:
            axes = zip(shape, lengths, strict=False)
            if len(shape) != len(lengths) or any(size not in (1, full) for size, full in axes):
                raise ValueError(f"a swept value of shape {shape} does not fit loops of {lengths}")
        return lengths

    @property
    def points(self) -> int:
        return math.prod(self.lengths)

    @cached_property
    def measurements(self) -> int:
        """In each shot."""
        return _measurements(self.all_steps)

    @property
    def flat(self) -> "Sweep":
        """The same points in the simple form."""
        # A sweep that cached itself would keep its arrays until the next search for cycles.
        return self._flattened if self.loops else self

    @cached_property
    def _flattened(self) -> "Sweep":
        return self._with(
            lambda values: np.broadcast_to(values, self.lengths).ravel(),
            lambda indices: indices * (self.points // len(indices)),
        )

    def part(self, points: NDArray[np.int64]) -> "Sweep":
        """Those points, by their places, in the simple form."""
        return self.flat._with(
            lambda values: values[points], lambda indices: tuple(indices[at] for at in points)
        )

    @cached_property
    def durations_ns(self) -> NDArray[np.float64]:
        """How long each point's pulses take, readout included."""
        return np.zeros(self.points) + steps_duration_ns(self.flat.all_steps)

    def _with(self, array: Callable[[Any], Any], indices: Callable[[Any], Any]) -> "Sweep":
        steps = tuple(_changed(step, array, indices) for step in self.steps)
        return Sweep(steps, _changed(self.measure, array, indices))


def _changed(step: StepT, array: Callable[[Any], Any], indices: Callable[[Any], Any]) -> StepT:
    new = {n: array(v) for n, v in vars(step).items() if isinstance(v, np.ndarray)}
    if isinstance(step, Lookup):
        new["indices"] = indices(step.indices)
    elif isinstance(step, Repeat):
        new["steps"] = tuple(_changed(each, array, indices) for each in step.steps)
    return replace(step, **new) if new else step


@dataclass(frozen=True)
class FluxLine:
    """How a flux line is set for the length of one job."""

    bias: float
    tail_amplitude: float = 0.0
    tail_ns: float = 0.0
    """Pulses are predistorted for a line whose step response is `1 + amplitude·exp(-t / ns)`."""
    qubit: str | None = None
    """None is the qubit that the program is for."""


@dataclass(frozen=True, eq=False)
class Program:
    """One hardware job for one target."""

    sweeps: tuple[Sweep, ...]
    shots: int
    rest_ns: float = DEFAULT_REST_NS
    """From the end of a shot's last readout pulse to the start of the next shot."""
    single_shot: bool = False
    configuration: str = BASE_CONFIGURATION
    """The box configuration that it needs. Every configuration includes the base one."""
    shared_as: str | None = None
    """Names a measurement of the whole readout line, which drives no qubit. Qubits of one MUX
    that ask for the same name in one session share a single run of it."""
    retunes: bool = False
    """The backend moves oscillators to reach its frequencies, and puts them back before it
    answers. Not a task's choice: it is set where that is needed and the grant allows it."""
    sensitivity: Sensitivity | None = None
    """Lets it share a program with conflicting qubits that a survey has found harmless for that."""
    slack_ns: float = 0.0
    """To line up with those, each shot may rest up to this much longer."""
    beside: tuple["Companion", ...] = ()
    """What other qubits play, aligned with this. Their readings are dropped."""
    aligned_with: tuple[str, ...] = ()
    """Set for the backend: these qubits, its own among them, are in one `run`, with equal shots and
    equal timing. They play on one timeline, or where that cannot be, in turns."""
    companion_of: str | None = None
    """Set for the backend: it plays only to disturb that qubit, and its readings are dropped. Turns
    would read as no crosstalk, so all that it is aligned with play together, or else all fail."""
    restless: bool = False
    """Each single shot is read against the one before it. Not even a shot that is thrown away may
    come between two passes."""
    flux_lines: tuple[FluxLine, ...] = ()
    """A backend gets these for the target's tunable qubits and mates, each with its qubit named.
    They are the stored ones, but for any that the task states. Other lines stay as they are."""
    spare_shots: int = 0
    """Joined with a program of more shots, it gets up to this many more single shots back."""

    @property
    def points(self) -> int:
        return sum(sweep.points for sweep in self.sweeps)

    @property
    def pass_ns(self) -> float:
        """One shot of every point, with its rests."""
        return sum(float((sweep.durations_ns + self.rest_ns).sum()) for sweep in self.sweeps)

    @property
    def playing_seconds(self) -> float:
        """Pulses and rests of all shots, without the backend's time to load."""
        return self.shots * self.pass_ns * 1e-9

    @property
    def flat(self) -> "Program":
        return replace(self, sweeps=tuple(sweep.flat for sweep in self.sweeps))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of its readings."""
        shots = (self.shots,) if self.single_shot else ()
        return [
            (sweep.points, *[sweep.measurements] * (sweep.measurements > 1), *shots)
            for sweep in self.sweeps
        ]

    def read_from(self, played_shots: int) -> "Program":
        """With the shots that it gets back, if that many are played."""
        spare = min(played_shots - self.shots, self.spare_shots) * self.single_shot
        if spare <= 0:
            return self
        return replace(self, shots=self.shots + spare, spare_shots=self.spare_shots - spare)

    def with_companions(self, target: str) -> dict[str, "Program"]:
        beside = {each.qubit: replace(each.program, companion_of=target) for each in self.beside}
        return {target: self} | beside

    def by_sweep(self, values: ArrayLike) -> "Readings":
        """Its readings, from the values of all its measurements in the order of playing."""
        ends = np.cumsum([sweep.points * sweep.measurements for sweep in self.sweeps])
        parts = np.split(np.asarray(values, dtype=np.complex128), ends[:-1])
        return tuple(
            part.reshape(-1, sweep.measurements, *part.shape[1:])
            if sweep.measurements > 1
            else part
            for part, sweep in zip(parts, self.sweeps, strict=True)
        )

    @property
    def peak_amplitude(self) -> float:
        """The largest magnitude of any microwave pulse, the DRAG quadrature included."""
        steps = {step for sweep in self.sweeps for step in walk(sweep.all_steps)}
        pulses = (step for step in steps if isinstance(step, Play | Measure))
        return float(np.max([peak_of(p) for p in pulses if p.channel.port is not Port.FLUX]))

    @property
    def biased(self) -> tuple[str, ...]:
        """The qubits that its `Bias` steps name."""
        biases = (step for sweep in self.sweeps for step in sweep.steps if isinstance(step, Bias))
        return tuple(dict.fromkeys(filter(None, (step.channel.qubit for step in biases))))


@dataclass(frozen=True, eq=False)
class Companion:
    qubit: str
    program: Program
    """With as many points, and no more shots, than the program that it plays beside."""


@dataclass(frozen=True)
class Reconfigure:
    """A job that loads a configuration into the target's channels and measures nothing."""

    configuration: str = BASE_CONFIGURATION


Readings = tuple[NDArray[np.complex128], ...]
"""IQ values, one array a sweep: `(points,)` means, or `(points, shots)` if `single_shot`.

A sweep that measures several times in a shot has an axis for that, after the points'.
"""

# A backend's samples may fall between these slices, and be a little higher.
_PEAK_SLICES, _PEAK_MARGIN = 128, 1.02


def peak_of(pulse: Play | Measure) -> float:
    heights: Swept = 1.0
    if isinstance(pulse, Play) and pulse.shape is not Shape.SQUARE and np.any(pulse.beta):
        is_swept = np.ndim(pulse.duration_ns) or np.ndim(pulse.beta)
        form = pulse.duration_ns, pulse.beta
        heights = (
            _drag_peaks(pulse.shape, *form)
            if is_swept
            else _one_drag_peak(pulse.shape, *map(float, form))
        )
    return float(np.max(np.abs(pulse.amplitude) * heights))


def _drag_peaks(shape: Shape, duration_ns: Swept, beta: Swept) -> Swept:
    duration_ns, beta = np.broadcast_arrays(np.maximum(duration_ns, 1e-9), beta)
    drag = np.abs(waveform(shape, duration_ns, beta, _PEAK_SLICES)).max(axis=0)
    return np.where(drag <= 1 + 1e-9, 1.0, drag * _PEAK_MARGIN)


# A qubit plays the same few gates in job after job.
_one_drag_peak = lru_cache(maxsize=4096)(_drag_peaks)


def walk(steps: tuple[Step, ...]) -> Iterator[Step]:
    """Every step, nested ones included."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from walk(step.steps)
        elif isinstance(step, Lookup):
            for block in step.blocks:
                yield from walk(block)


def channels_of(steps: tuple[Step, ...]) -> set[Channel]:
    found: set[Channel] = set()
    for step in walk(steps):
        if isinstance(step, Align):
            found.update(step.channels)
        elif not isinstance(step, Repeat | Lookup):
            found.add(step.channel)
    return found


def held_by(step: Step, channels: set[Channel]) -> set[Channel]:
    """Those of `channels` that a step waits for, and that wait for its end."""
    if isinstance(step, Measure):
        return {channel for channel in channels if channel.qubit == step.channel.qubit}
    if isinstance(step, Align):
        return set(step.channels or channels)
    if isinstance(step, Repeat | Lookup):
        return set().union(*(held_by(each, channels) for each in list(walk((step,)))[1:]))
    return {step.channel}


def steps_duration_ns(steps: tuple[Step, ...]) -> Swept:
    """Until the last channel is free, for steps of a sweep in the simple form."""
    channels = channels_of(steps)
    # Without a second qubit or a flux line, no step plays beside another.
    if channels <= {DRIVE, READOUT}:
        return sum((_duration_ns(step) for step in steps), 0.0)
    free_ns: dict[Channel, Swept] = dict.fromkeys(channels, 0.0)
    for step in steps:
        held = held_by(step, channels)
        end_ns = _latest([free_ns[channel] for channel in held]) + _duration_ns(step)
        free_ns |= dict.fromkeys(held, end_ns)
    return _latest(list(free_ns.values()))


def _latest(times_ns: list[Swept]) -> Swept:
    return np.asarray(np.max(np.broadcast_arrays(0.0, *times_ns), axis=0))


def _duration_ns(step: Step) -> Swept:
    if isinstance(step, Repeat):
        return np.multiply(step.count, steps_duration_ns(step.steps))
    if isinstance(step, Lookup):
        block_ns = np.array([steps_duration_ns(block) for block in step.blocks])
        return np.array([block_ns[chosen].sum() for chosen in step.indices])
    return 0.0 if isinstance(step, ShiftPhase | Bias | Align) else step.duration_ns


def _measurements(steps: tuple[Step, ...]) -> int:
    count = 0
    for step in steps:
        if isinstance(step, Repeat) and not np.ndim(step.count):
            count += int(step.count) * _measurements(step.steps)
        elif isinstance(step, Measure):
            count += 1
        elif any(isinstance(inner, Measure) for inner in walk((step,))):
            raise ValueError("every point of a sweep must measure equally often")
    return count


def _swept_shapes(steps: tuple[Step, ...], loops: int) -> Iterator[tuple[int, ...]]:
    for step in steps:
        if isinstance(step, Lookup):
            yield (*[1] * (loops - 1), len(step.indices))
        elif isinstance(step, Repeat):
            yield from _swept_shapes(step.steps, loops)
        yield from (v.shape for v in vars(step).values() if isinstance(v, np.ndarray) and v.ndim)
