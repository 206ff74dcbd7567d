"""What a program costs on a backend, from what the backend states."""

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import Capabilities, FrequencyChanges
from qubitune.hardware.program import (
    Lookup,
    Measure,
    Play,
    Program,
    Reconfigure,
    Repeat,
    Step,
    Sweep,
    Swept,
    walk,
)


def job_seconds(work: Program | Reconfigure, capabilities: Capabilities) -> float:
    """For how long the job holds the hardware."""
    if isinstance(work, Reconfigure):
        return capabilities.load_seconds
    return loading_seconds(work, capabilities) + work.shots * pass_seconds(work, capabilities)


def pass_seconds(program: Program, capabilities: Capabilities) -> float:
    """What one more shot of every point costs."""
    return program.pass_ns * 1e-9 + program.points * capabilities.shot_seconds


def loading_seconds(program: Program, capabilities: Capabilities) -> float:
    """The part of the cost that fewer shots would not save."""
    contents_s = program.points * capabilities.point_seconds
    contents_s += program.pass_ns * 1e-9 * capabilities.pass_ratio
    if capabilities.pulse_seconds:
        contents_s += float(pulses_of(program).sum()) * capabilities.pulse_seconds
    repeats = _parts(program.shots, capabilities.max_shots)
    return repeats * (uploads(program, capabilities) * capabilities.load_seconds + contents_s)


def seconds_per_pulse(capabilities: Capabilities) -> float:
    """What a program costs more for each pulse that it holds, with the uploads that they fill."""
    filled = 1 / capabilities.upload_pulses if capabilities.upload_pulses else 0.0
    return capabilities.pulse_seconds + filled * capabilities.load_seconds


def uploads(program: Program, capabilities: Capabilities) -> int:
    """An estimate, for one pass. Only the backend knows exactly where it splits."""
    pulses = float(pulses_of(program).sum()) if capabilities.upload_pulses else 0
    by_size = max(
        _parts(program.points, capabilities.max_points),
        _parts(pulses, capabilities.upload_pulses),
        _parts(program.pass_ns, capabilities.upload_ns),
    )
    settings = {each for sweep in program.sweeps for each in _tunings(sweep, capabilities)}
    return max(by_size, len(settings))


def pulses_of(program: Program) -> NDArray[np.float64]:
    """How many pulses each point plays."""
    flat = program.flat.sweeps
    return np.concatenate([np.zeros(sweep.points) + _pulses(sweep.steps) for sweep in flat])


def even_step(values: Swept) -> float | None:
    """Its step, if only the outermost loop changes a value, and in equal steps."""
    line = np.ravel(values)
    if len(line) < 2 or len(line) != np.shape(values)[0]:
        return None
    step = float(line[-1] - line[0]) / (len(line) - 1)
    return step if np.allclose(np.diff(line), step, rtol=1e-6, atol=0) else None


def _parts(size: float, most: float | None) -> int:
    return max(math.ceil(size / most), 1) if most else 1


def _pulses(steps: tuple[Step, ...]) -> Swept:
    count: Swept = 0.0
    for step in steps:
        if isinstance(step, Repeat):
            count = count + step.count * _pulses(step.steps)
        elif isinstance(step, Lookup):
            in_block = np.array([_pulses(block) for block in step.blocks])
            count = count + np.array([in_block[chosen].sum() for chosen in step.indices])
        else:
            count = count + isinstance(step, Play | Measure)
    return count


def _tunings(sweep: Sweep, capabilities: Capabilities) -> set[Hashable]:
    """One entry for each set of frequencies that needs an upload of its own."""
    columns, swept = {}, set()
    for step in walk(sweep.all_steps):
        if not isinstance(step, Play | Measure):
            continue
        is_drive = isinstance(step, Play)
        changes = capabilities.drive_changes if is_drive else capabilities.readout_changes
        if changes is FrequencyChanges.EVEN_STEPS and even_step(step.frequency_ghz):
            swept.add(np.asarray(step.frequency_ghz).tobytes())
        elif changes is not FrequencyChanges.ANY:
            column = np.broadcast_to(step.frequency_ghz, sweep.lengths).ravel()
            columns[step.channel] = column.tolist()
    rows = zip(*columns.values(), strict=True) if columns else [()]
    return {(frozenset(swept), row) for row in rows}
