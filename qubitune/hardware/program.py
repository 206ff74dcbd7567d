"""The pulse program: all that a task can ask of any backend.

Conventions, with frequencies in GHz and times in ns:

- Every carrier's phase is zero at the start of a shot and runs on through waits.
- In the frame of its carrier a pulse adds `(Ω/2)·(s(t)·exp(iφ)·a† + h.c.)`, where Ω is
  proportional to `amplitude` and φ is `phase_rad` plus all earlier `ShiftPhase` angles.
  So φ = 0 turns the qubit about +X and φ = π/2 about +Y.
- `s(t) = e(t) + i·beta·de/dt`, with `e` the shape's envelope and beta in ns.
- Shots are interleaved: the program plays each of its points once, in order, `shots` times over.
  A backend that cannot promise this says so in its capabilities, and tasks then rest for longer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.model.task_spec import BASE_CONFIGURATION

Swept = float | NDArray[np.float64]
"""One value for the whole sweep, or one for each of its points."""

DEFAULT_REST_NS = 153_600.0
FLAT_TOP_RAMP_NS = 12.0

# A backend's samples may fall between these slices, and be a little higher.
_PEAK_SLICES, _PEAK_MARGIN = 128, 1.02


class Shape(StrEnum):
    SQUARE = "square"
    FLAT_TOP = "flat_top"
    """Raised-cosine ramps of `FLAT_TOP_RAMP_NS`, or of half the pulse if that is less."""
    GAUSSIAN = "gaussian"
    """Sigma is a quarter of the pulse; shifted and scaled to run from 0 to 1 and back."""


def envelope(shape: Shape, duration_ns: Swept, time_ns: NDArray[np.float64]) -> NDArray[np.float64]:
    """The shape's height at times within a pulse."""
    from_edge_ns = np.minimum(time_ns, duration_ns - time_ns)
    if shape is Shape.FLAT_TOP:
        ramp_ns = np.minimum(FLAT_TOP_RAMP_NS, duration_ns / 2)
        return np.asarray(np.sin(np.pi / 2 * np.minimum(from_edge_ns / ramp_ns, 1.0)) ** 2)
    if shape is Shape.GAUSSIAN:
        bell = np.exp(-0.5 * (2 - 4 * from_edge_ns / duration_ns) ** 2)
        return np.asarray((bell - np.exp(-2)) / (1 - np.exp(-2)))
    return np.ones_like(time_ns)


def waveform(shape: Shape, duration_ns: Swept, beta: Swept, count: int) -> NDArray[np.complex128]:
    """`s(t)` in `count` equal slices of the pulse, which are the first axis."""
    slice_ns = np.asarray(duration_ns / count)
    marks = np.multiply.outer(np.arange(2 * count + 1) / 2, slice_ns)
    heights = envelope(shape, duration_ns, marks)
    return np.asarray(heights[1::2] + 1j * beta * np.diff(heights[::2], axis=0) / slice_ns)


@dataclass(frozen=True, eq=False)
class Play:
    """A pulse on the target's drive line."""

    frequency_ghz: Swept
    amplitude: Swept
    duration_ns: Swept
    shape: Shape = Shape.SQUARE
    phase_rad: Swept = 0.0
    beta: Swept = 0.0


@dataclass(frozen=True, eq=False)
class Wait:
    duration_ns: Swept


@dataclass(frozen=True, eq=False)
class ShiftPhase:
    """Adds to the phase of every later pulse in the shot."""

    angle_rad: Swept


@dataclass(frozen=True, eq=False)
class Repeat:
    steps: tuple["Step", ...]
    count: int | NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Lookup:
    """At each point, plays the blocks that its index list names. Blocks are not swept."""

    blocks: tuple[tuple["Step", ...], ...]
    indices: tuple[NDArray[np.int64], ...]


Step = Play | Wait | ShiftPhase | Repeat | Lookup


@dataclass(frozen=True, eq=False)
class Measure:
    """A square pulse on the target's readout line, integrated to one IQ value."""

    frequency_ghz: Swept
    amplitude: Swept
    duration_ns: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """Steps and then a measurement. All of its arrays have one length: the number of points."""

    steps: tuple[Step, ...]
    measure: Measure

    @property
    def points(self) -> int:
        lengths = set(_swept_lengths((*self.steps, self.measure)))
        if len(lengths) > 1:
            raise ValueError(f"swept values differ in length: {sorted(lengths)}")
        return lengths.pop() if lengths else 1

    @property
    def durations_ns(self) -> NDArray[np.float64]:
        """How long each point's pulses take, readout included."""
        return np.zeros(self.points) + steps_duration_ns(self.steps) + self.measure.duration_ns


@dataclass(frozen=True, eq=False)
class Program:
    """One hardware job on one target."""

    sweeps: tuple[Sweep, ...]
    shots: int
    rest_ns: float = DEFAULT_REST_NS
    single_shot: bool = False
    configuration: str = BASE_CONFIGURATION
    """The box configuration that it needs. Every configuration includes the base one."""
    shared_as: str | None = None
    """Names a measurement of the whole readout line, which drives no qubit. Qubits of one MUX
    that ask for the same name in one session share a single run of it."""

    @property
    def playing_seconds(self) -> float:
        """Pulses and rests of all shots, without the backend's time to load."""
        per_shot_ns = sum(float((sweep.durations_ns + self.rest_ns).sum()) for sweep in self.sweeps)
        return self.shots * per_shot_ns * 1e-9

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of its readings."""
        shots = (self.shots,) if self.single_shot else ()
        return [(sweep.points, *shots) for sweep in self.sweeps]

    def by_sweep(self, values: ArrayLike) -> "Readings":
        """Its readings, from the values of all its points in order."""
        ends = np.cumsum([sweep.points for sweep in self.sweeps])
        return tuple(np.split(np.asarray(values, dtype=np.complex128), ends[:-1]))

    @property
    def peak_amplitude(self) -> float:
        """The largest magnitude of any waveform, the DRAG quadrature included."""
        steps = [step for sweep in self.sweeps for step in walk(sweep.steps)]
        peaks = [np.max(np.abs(sweep.measure.amplitude)) for sweep in self.sweeps]
        return float(np.max(peaks + [_peak(step) for step in steps if isinstance(step, Play)]))


@dataclass(frozen=True)
class Reconfigure:
    """A job that loads a configuration into the target's channels and measures nothing."""

    configuration: str = BASE_CONFIGURATION


Readings = tuple[NDArray[np.complex128], ...]
"""IQ values, one array a sweep: `(points,)` means, or `(points, shots)` if `single_shot`."""


def walk(steps: tuple[Step, ...]) -> Iterator[Step]:
    """Every step, nested ones included."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from walk(step.steps)
        elif isinstance(step, Lookup):
            for block in step.blocks:
                yield from walk(block)


def _peak(pulse: Play) -> float:
    heights: Swept = 1.0
    if pulse.shape is not Shape.SQUARE and np.any(pulse.beta):
        duration_ns, beta = np.broadcast_arrays(np.maximum(pulse.duration_ns, 1e-9), pulse.beta)
        drag = np.abs(waveform(pulse.shape, duration_ns, beta, _PEAK_SLICES)).max(axis=0)
        heights = np.where(drag <= 1 + 1e-9, 1.0, drag * _PEAK_MARGIN)
    return float(np.max(np.abs(pulse.amplitude) * heights))


def _swept_lengths(steps: tuple[Step | Measure, ...]) -> Iterator[int]:
    for step in steps:
        if isinstance(step, Lookup):
            yield len(step.indices)
            continue
        if isinstance(step, Repeat):
            yield from _swept_lengths(step.steps)
        for field in fields(step):
            if isinstance(value := getattr(step, field.name), np.ndarray):
                yield len(value)


def steps_duration_ns(steps: tuple[Step, ...]) -> Swept:
    total: Swept = 0.0
    for step in steps:
        if isinstance(step, Play | Wait):
            total = total + step.duration_ns
        elif isinstance(step, Repeat):
            total = total + np.multiply(step.count, steps_duration_ns(step.steps))
        elif isinstance(step, Lookup):
            block_ns = np.array([steps_duration_ns(block) for block in step.blocks])
            total = total + np.array([block_ns[chosen].sum() for chosen in step.indices])
    return total
