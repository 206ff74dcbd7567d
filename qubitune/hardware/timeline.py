"""Programs written out in time, for a control stack that takes samples and has no loops."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import (
    Align,
    Bias,
    Channel,
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    ShiftPhase,
    Step,
    Wait,
    channels_of,
    held_by,
)

PlainStep = Play | Wait | ShiftPhase | Bias | Measure | Align


class Timed(NamedTuple):
    start_ns: float
    pulse: Play
    """With plain numbers. A pulse that is repeated is the same object each time."""
    phase_rad: float
    """The pulse's own and every earlier shift, from 0 to 2π."""


class Shot(NamedTuple):
    """One point. No pulse is empty."""

    pulses: list[Timed]
    measurements: list[tuple[float, Measure]]
    """With their starts, in the order of their readings."""
    duration_ns: float
    biases: Mapping[Channel, float] = {}
    """From its `Bias` steps."""


def shots_of(program: Program) -> list[Shot]:
    """One for each point, in order."""
    shots = []
    for sweep in program.flat.sweeps:
        channels = channels_of(sweep.all_steps)
        shots += [_shot(sweep.all_steps, at, channels) for at in range(sweep.points)]
    return shots


def unrolled(
    steps: tuple[Step, ...], point: int, channels: set[Channel] | None = None
) -> Iterator[PlainStep]:
    """One point of a sweep in the simple form, with plain numbers.

    Given the sweep's `channels`, it writes out the alignment of blocks that hold several.
    """
    for step in steps:
        if not isinstance(step, Repeat | Lookup):
            swept = {n: float(v[point]) for n, v in vars(step).items() if _is_swept(v)}
            yield replace(step, **swept) if swept else step  # type: ignore[arg-type]
            continue
        held = held_by(step, channels) if channels else set()
        barrier = [Align(tuple(held))] if len(held) > 1 else []
        yield from barrier
        if isinstance(step, Repeat):
            count = step.count[point] if isinstance(step.count, np.ndarray) else step.count
            yield from [*unrolled(step.steps, point, channels), *barrier] * int(count)
        else:
            blocks = [[*unrolled(block, point, channels), *barrier] for block in step.blocks]
            for index in step.indices[point].tolist():
                yield from blocks[index]


def _is_swept(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def _shot(steps: tuple[Step, ...], point: int, channels: set[Channel]) -> Shot:
    free_ns, shift_rad = dict.fromkeys(channels, 0.0), dict.fromkeys(channels, 0.0)
    pulses, measurements, biases = [], [], {}
    for step in unrolled(steps, point, channels):
        if isinstance(step, ShiftPhase):
            shift_rad[step.channel] += float(step.angle_rad)
        elif isinstance(step, Bias):
            biases[step.channel] = float(step.level)
        elif isinstance(step, Play | Wait):
            start_ns = free_ns[step.channel]
            free_ns[step.channel] += float(step.duration_ns)
            if isinstance(step, Play) and step.duration_ns:
                phase_rad = (shift_rad[step.channel] + float(step.phase_rad)) % math.tau
                pulses.append(Timed(start_ns, step, phase_rad))
        else:
            held = held_by(step, channels)
            end_ns = start_ns = max(free_ns[channel] for channel in held)
            if isinstance(step, Measure):
                measurements.append((start_ns, step))
                end_ns += step.duration_ns
            free_ns |= dict.fromkeys(held, end_ns)
    return Shot(pulses, measurements, max(free_ns.values()), biases)
