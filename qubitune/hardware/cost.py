"""What a program costs on a backend, from what the backend states."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Capabilities, FrequencyChanges
from qubitune.hardware.program import (
    Bias,
    Channel,
    Lookup,
    Measure,
    Play,
    Port,
    Program,
    Reconfigure,
    Repeat,
    Step,
    Sweep,
    Swept,
    channels_of,
    walk,
)


def job_seconds(work: Program | Reconfigure, capabilities: Capabilities) -> float:
    """For how long the job holds the hardware."""
    if isinstance(work, Reconfigure):
        return capabilities.load_seconds
    if work.beside:
        return joint_seconds(aligned(work.with_companions("")).values(), capabilities)
    return loading_seconds(work, capabilities) + work.shots * pass_seconds(work, capabilities)


def joint_seconds(programs: Iterable[Program], capabilities: Capabilities) -> float:
    """Of aligned programs. They share their uploads, but each adds its own contents to those."""
    free_uploads = replace(capabilities, load_seconds=0.0)
    costs = [(job_seconds(p, capabilities), loading_seconds(p, free_uploads)) for p in programs]
    return max(whole_s - own_s for whole_s, own_s in costs) + sum(own_s for _, own_s in costs)


def pass_seconds(program: Program, capabilities: Capabilities) -> float:
    """What one more shot of every point costs."""
    return program.pass_ns * 1e-9 + program.points * capabilities.shot_seconds


def loading_seconds(program: Program, capabilities: Capabilities) -> float:
    """The part of the cost that fewer shots would not save."""
    contents_s = 0.0
    for part in _written_out(program, capabilities):
        readouts = sum(sweep.points * sweep.measurements for sweep in part.sweeps)
        contents_s += readouts * capabilities.point_seconds
        if capabilities.pass_ratio:
            # The ratio is for one drive and one readout. A coupling has five channels.
            channels = set().union(*(channels_of(sweep.all_steps) for sweep in part.sweeps))
            contents_s += part.pass_ns * 1e-9 * capabilities.pass_ratio * max(len(channels) / 2, 1)
        if capabilities.pulse_seconds:
            contents_s += float(pulses_of(part).sum()) * capabilities.pulse_seconds
    repeats = _parts(program.shots, capabilities.max_shots)
    return repeats * (uploads(program, capabilities) * capabilities.load_seconds + contents_s)


def seconds_per_pulse(capabilities: Capabilities) -> float:
    """What a program costs more for each pulse that it holds, with the uploads that they fill."""
    # Where each point is an upload anyway, its pulses fill none.
    most = capabilities.upload_pulses if capabilities.upload_readouts != 1 else None
    filled = 1 / most if most else 0.0
    return capabilities.pulse_seconds + filled * capabilities.load_seconds


def uploads(program: Program, capabilities: Capabilities) -> int:
    """An estimate, for one pass. Only the backend knows exactly where it splits."""
    parts = _written_out(program, capabilities)
    # A loop's first point follows its last, so among other points it is played again by itself.
    again = (len(parts) - 1) * capabilities.interleaves_shots
    if not capabilities.sweeps_bias and any(isinstance(s, Bias) for s in program.sweeps[0].steps):
        again = 0
    return again + sum(_uploads(part, capabilities) for part in parts)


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


def swept_carriers(sweep: Sweep) -> dict[Play | Measure, NDArray[np.float64]]:
    """The frequencies of the steps that the outermost loop tunes, if a controller can make that
    loop itself: it changes nothing else, it moves all of a channel's pulses by one even step, and
    no other loop changes a frequency."""
    swept, carriers = {}, defaultdict(set)
    for step in dict.fromkeys(walk(sweep.all_steps)):
        if isinstance(step, Lookup) and len(sweep.lengths) == 1:
            return {}
        arrays = {name: v for name, v in vars(step).items() if isinstance(v, np.ndarray)}
        if changed := {name for name, v in arrays.items() if v.ndim and np.any(v != v[:1])}:
            if changed != {"frequency_ghz"} or not even_step(arrays["frequency_ghz"]):
                return {}
            assert isinstance(step, Play | Measure)
            swept[step] = arrays["frequency_ghz"].ravel()
        elif isinstance(step, Play | Measure) and np.ptp(step.frequency_ghz):
            return {}
        if isinstance(step, Play | Measure):
            carriers[step.channel].add(np.asarray(step.frequency_ghz).tobytes())
    return swept if all(len(carriers[step.channel]) == 1 for step in swept) else {}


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


def _turns(sweep: Sweep, capabilities: Capabilities) -> int:
    """Of the loop that the controller makes itself."""
    swept = swept_carriers(sweep)
    is_lowered = all(_changes(step, capabilities) is FrequencyChanges.EVEN_STEPS for step in swept)
    return sweep.lengths[0] if swept and is_lowered else 1


def _written_out(program: Program, capabilities: Capabilities) -> list[Program]:
    """What is uploaded: one turn of each of the controller's loops, and then all else."""
    if FrequencyChanges.EVEN_STEPS not in (
        capabilities.drive_changes,
        capabilities.readout_changes,
    ):
        return [program]
    turns = {sweep: _turns(sweep, capabilities) for sweep in program.sweeps}
    parts = [(s.part(np.arange(s.points // turns[s])),) for s in program.sweeps if turns[s] > 1]
    plain = tuple(sweep for sweep in program.sweeps if turns[sweep] == 1)
    return [replace(program, sweeps=sweeps) for sweeps in (*parts, plain) if sweeps]


def _uploads(part: Program, capabilities: Capabilities) -> int:
    pulses = float(pulses_of(part).sum()) if capabilities.upload_pulses else 0
    readouts = sum(sweep.points * sweep.measurements for sweep in part.sweeps)
    return max(
        _parts(part.points, capabilities.max_points),
        _parts(pulses, capabilities.upload_pulses),
        _parts(readouts, capabilities.upload_readouts),
        _parts(part.pass_ns, capabilities.upload_ns),
        _tunings(part, capabilities),
    )


def _changes(step: Play | Measure, capabilities: Capabilities) -> FrequencyChanges:
    return capabilities.drive_changes if isinstance(step, Play) else capabilities.readout_changes


def _tunings(part: Program, capabilities: Capabilities) -> int:
    """How many sets of carriers and biases it needs. A channel's carrier is its first pulse's."""
    found: set[frozenset[tuple[Channel, float]]] = set()
    for sweep in part.sweeps:
        columns: dict[Channel, list[tuple[Channel, float]]] = {}
        for step in walk(sweep.all_steps):
            if not isinstance(step, Play | Measure | Bias) or step.channel in columns:
                continue
            if isinstance(step, Bias):
                is_fixed, values = not capabilities.sweeps_bias, step.level
            else:
                has_carrier = step.channel.port is not Port.FLUX
                is_fixed = has_carrier and _changes(step, capabilities) is not FrequencyChanges.ANY
                values = step.frequency_ghz
            if is_fixed:
                column = np.broadcast_to(values, sweep.lengths).ravel().tolist()
                columns[step.channel] = [(step.channel, value) for value in column]
        found.update(map(frozenset, zip(*columns.values(), strict=True)))
    # A point that leaves a channel silent can play with any carrier on it.
    return len(found - {tuning - {carrier} for tuning in found for carrier in tuning})
