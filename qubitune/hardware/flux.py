"""Flux lines: how a job sets them, what they may carry, and how their pulses are predistorted."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Bias, FluxLine, Play, Port, Program, Swept, walk
from qubitune.model.chip import FluxRange
from qubitune.model.parameters import FLUX_BIAS, FLUX_TAIL

RANGE_ADVICE = "give `flux_range` in the chip file"


def stored_line(values: Mapping[str, float], qubit: str | None = None) -> FluxLine:
    """From a qubit's values, which hold its bias."""
    amplitude, time_ns = (values.get(each.name, 0.0) for each in FLUX_TAIL)
    return FluxLine(values[FLUX_BIAS.name], amplitude if time_ns else 0.0, time_ns, qubit)


def with_lines(program: Program, target: str, values: Mapping[str, Mapping[str, float]]) -> Program:
    """It then states a line for each of these qubits that has a bias. Its own statements stay."""
    lines = {q: stored_line(own, q) for q, own in values.items() if FLUX_BIAS.name in own}
    for line in program.flux_lines:
        lines[line.qubit or target] = replace(line, qubit=line.qubit or target)
    return replace(program, flux_lines=tuple(lines.values())) if lines else program


def tail_filter(
    amplitude: float, time_ns: float, sample_ns: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The numerator and denominator of a line with that tail. Swapped, they predistort for it."""
    kept = math.exp(-sample_ns / time_ns) if time_ns else 0.0
    return np.array([1 + amplitude, -kept - amplitude]), np.array([1.0, -kept])


def overshoot_share(tail_amplitude: float) -> float:
    """Of a pulse's amplitude. Predistortion overshoots at each edge, most where the sign flips."""
    return 2 * abs(tail_amplitude) / (1 - abs(tail_amplitude))


def reach(line: FluxLine, allowed: FluxRange, sign: float) -> float:
    """The size of the largest pulse of that sign that stays within the range."""
    ahead, behind = (allowed[1] - line.bias, line.bias - allowed[0])[:: 1 if sign > 0 else -1]
    share = overshoot_share(line.tail_amplitude)
    return max(min(ahead / (1 + share), behind / share if share else math.inf) - 1e-9, 0.0)


def flux_objection(
    program: Program, target: str, ranges: Mapping[str, FluxRange | None]
) -> str | None:
    """Why a program that states its lines may not play: each level needs a known range."""
    for qubit, levels in _levels(program, target):
        if (allowed := ranges.get(qubit)) is None:
            return f"the limits of qubit {qubit}'s flux line are unknown; {RANGE_ADVICE}"
        low, high = allowed
        if not (within := (low <= levels) & (levels <= high)).all():
            return (
                f"a flux level of {levels[~within][0]:.4g} on qubit {qubit} is outside the "
                f"{low:g} to {high:g} that its line is allowed"
            )
    return None


def _levels(program: Program, target: str) -> Iterator[tuple[str, NDArray[np.float64]]]:
    lines = {line.qubit or target: line for line in program.flux_lines}
    for qubit, line in lines.items():
        yield qubit, np.array([line.bias])
    for sweep in program.sweeps:
        biases: dict[str, Swept] = {qubit: line.bias for qubit, line in lines.items()}
        for step in dict.fromkeys(walk(sweep.steps)):
            if isinstance(step, Bias):
                biases[qubit := step.channel.qubit or target] = step.level
                yield qubit, np.ravel(step.level)
            elif isinstance(step, Play) and step.channel.port is Port.FLUX:
                qubit = step.channel.qubit or target
                tail = lines[qubit].tail_amplitude if qubit in lines else 0.0
                overshoot = np.abs(step.amplitude) * overshoot_share(tail)
                for level in (0.0, step.amplitude):
                    # With no bias stated, no level is known to be inside.
                    middle = biases.get(qubit, math.nan) + level
                    yield qubit, np.ravel([middle - overshoot, middle + overshoot])
