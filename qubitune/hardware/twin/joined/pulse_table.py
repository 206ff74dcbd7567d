"""All the pulses of a program as flat arrays, on one clock that lays its points end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import (
    Lookup,
    Play,
    Program,
    Repeat,
    Shape,
    ShiftPhase,
    Step,
    Swept,
    Wait,
)
from qubitune.hardware.spectra import spectrum_ns
from qubitune.hardware.twin.transmon import Array

Places = NDArray[np.intp]

# Each point starts with this, so that every moment has a pulse before it.
_ANCHOR = Play(0.0, 0.0, 0.0)


class Kinds(NamedTuple):
    """The pulses that differ in more than their phase."""

    shapes: tuple[Shape, ...]
    shape: Places
    carrier_ghz: Array
    amplitude: Array
    duration_ns: Array
    beta: Array

    def spectrum_ns(self, kinds: Places, off_ghz: Array) -> Array:
        """The last axis of `off_ghz` goes with `kinds`."""
        result = np.zeros(off_ghz.shape)
        for place, shape in enumerate(self.shapes):
            these = (self.shape[kinds] == place) & (self.duration_ns[kinds] > 0)
            if len(own := kinds[these]):
                form = self.duration_ns[own], self.beta[own]
                result[..., these] = spectrum_ns(shape, *form, off_ghz[..., these])
        return result


class PulseTable(NamedTuple):
    kinds: Kinds
    kind: Places
    point: Places
    start_ns: Array
    phase_rad: Array
    """The pulse's own, and every earlier shift of its shot."""
    firsts: Places
    """Of each point, its first row."""
    edges_ns: Array
    """Where each point starts, and where the last ends. Readouts and rests take no time."""
    shifted_rad: Array
    """Of each point, all its shifts."""


def pulse_table(program: Program) -> PulseTable:
    """For one qubit's program, with one measurement a shot."""
    leaves, parts, points = _Leaves(), [], 0
    for sweep in program.flat.sweeps:
        rows, counts = leaves.rows((_ANCHOR, *sweep.steps), sweep.points)
        parts.append((rows, counts))
        points += sweep.points
    rows, counts = map(np.concatenate, zip(*parts, strict=True))
    kind, duration_ns, phase_rad, shift_rad = np.concatenate(leaves.columns, axis=1)
    point = np.repeat(np.arange(points), counts)
    clock_ns, turned_rad = (
        np.append(0.0, each[rows].cumsum()) for each in (duration_ns, shift_rad)
    )
    edges = np.append(0, counts.cumsum())
    pulses = np.flatnonzero((kind >= 0)[rows])
    rows, point = rows[pulses], point[pulses]
    shape, *forms = np.concatenate(leaves.kinds, axis=1)
    return PulseTable(
        Kinds(tuple(leaves.shapes), shape.astype(np.intp), *forms),
        kind.astype(np.intp)[rows],
        point,
        clock_ns[pulses],
        phase_rad[rows] + turned_rad[pulses] - turned_rad[edges][point],
        np.searchsorted(pulses, edges[:-1]),
        clock_ns[edges],
        np.diff(turned_rad[edges]),
    )


class _Leaves:
    """Numbers the plain steps: one row for each, or one for each point if it is swept."""

    def __init__(self) -> None:
        self.columns: list[Array] = []
        """The kind, or -1 if it is no pulse; the duration; the phase; the shift."""
        self.kinds: list[Array] = []
        self.shapes: dict[Shape, int] = {}
        self._rows = self._kinds = 0
        self._known: dict[Step, Places] = {}

    def rows(self, steps: tuple[Step, ...], points: int) -> tuple[Places, Places]:
        """In the order of playing, and how many each point has."""
        if not any(isinstance(step, Repeat | Lookup) for step in steps):
            rows = np.empty((points, len(steps)), dtype=np.intp)
            for place, step in enumerate(steps):
                rows[:, place] = self._leaf(step)
            return rows.ravel(), np.full(points, len(steps))
        parts = [self._of_step(step, points) for step in steps]
        rows, counts = np.concatenate([p[0] for p in parts]), np.array([p[1] for p in parts])
        starts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
        return rows[_ranges(starts.T.ravel(), counts.T.ravel())], counts.sum(axis=0)

    def _of_step(self, step: Step, points: int) -> tuple[Places, Places]:
        if isinstance(step, Repeat):
            rows, sizes = self.rows(step.steps, points)
            counts = np.broadcast_to(step.count, points).astype(np.intp)
            chosen, totals = np.repeat(np.arange(points), counts), sizes * counts
        elif isinstance(step, Lookup):
            rows, sizes = map(
                np.concatenate, zip(*(self.rows(block, 1) for block in step.blocks), strict=True)
            )
            chosen = np.concatenate(step.indices).astype(np.intp)
            totals = np.array([sizes[each].sum() for each in step.indices])
        else:
            return self.rows((step,), points)
        return rows[_ranges((sizes.cumsum() - sizes)[chosen], sizes[chosen])], totals

    def _leaf(self, step: Step) -> Places:
        if step not in self._known:
            self.columns.append(columns := self._columns(step))
            self._known[step] = self._rows + np.arange(columns.shape[1])
            self._rows += columns.shape[1]
        return self._known[step]

    def _columns(self, step: Step) -> Array:
        if not isinstance(step, Play):
            duration_ns = step.duration_ns if isinstance(step, Wait) else 0.0
            return _stacked(
                -1, duration_ns, 0, step.angle_rad if isinstance(step, ShiftPhase) else 0
            )
        shape = self.shapes.setdefault(step.shape, len(self.shapes))
        forms = _stacked(shape, step.frequency_ghz, step.amplitude, step.duration_ns, step.beta)
        self.kinds.append(forms)
        self._kinds += forms.shape[1]
        kinds = np.arange(self._kinds - forms.shape[1], self._kinds, dtype=float)
        return _stacked(kinds, step.duration_ns, step.phase_rad, 0)


def _stacked(*values: Swept) -> Array:
    result = np.empty((len(values), max(getattr(each, "size", 1) for each in values)))
    for row, value in zip(result, values, strict=True):
        row[:] = value
    return result


def _ranges(starts: Places, sizes: Places) -> Places:
    """`start`, `start + 1` and so on, `size` of them, for each in turn."""
    offsets = np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return np.asarray(offsets + np.arange(len(offsets)))
