"""The only way from the device to a driver: refuses what is out of limits, splits what is large."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qubitune.hardware.backend import Capabilities, Driver, InstrumentError
from qubitune.hardware.limits import objection, shape_objection
from qubitune.hardware.program import Lookup, Measure, Program, Readings, Repeat, Step, Sweep

PartT = TypeVar("PartT", bound=Step | Measure)


class _Piece(NamedTuple):
    program: Program
    points: slice
    """Among all the points of the whole program."""
    shots: slice


def run_within_limits(
    driver: Driver, programs: Mapping[str, Program], max_amplitude: float
) -> dict[str, Readings | InstrumentError]:
    """A program that cannot be played fails alone, and the others go on."""
    outcomes: dict[str, Readings | InstrumentError] = {}
    pieces: dict[str, list[_Piece]] = {}
    for target, program in programs.items():
        if why := objection(program, target, driver.capabilities, max_amplitude):
            outcomes[target] = InstrumentError(f"nothing was played: {why}")
        else:
            pieces[target] = list(_pieces(program, driver.capabilities))
    played: dict[str, list[Readings]] = {target: [] for target in pieces}
    for turn in zip_longest(*pieces.values()):
        due = zip(pieces, turn, strict=True)
        batch = {target: each.program for target, each in due if each and target not in outcomes}
        answers = driver.run(batch) if batch else {}
        for target, program in batch.items():
            answer = answers.get(target, ())
            if isinstance(answer, InstrumentError):
                outcomes[target] = answer
            elif why := shape_objection(program, answer):
                outcomes[target] = InstrumentError(why)
            else:
                played[target].append(answer)
    for target in pieces.keys() - outcomes.keys():
        outcomes[target] = _joined(programs[target], pieces[target], played[target])
    return outcomes


def _pieces(program: Program, capabilities: Capabilities) -> Iterator[_Piece]:
    ends = np.cumsum([0, *(sweep.points for sweep in program.sweeps)]).tolist()
    for shots in _slices(program.shots, capabilities.max_shots):
        for points in _slices(ends[-1], capabilities.max_points):
            sweeps = tuple(
                _part(sweep, slice(max(points.start - start, 0), points.stop - start))
                for sweep, start, stop in zip(program.sweeps, ends, ends[1:], strict=False)
                if start < points.stop and points.start < stop
            )
            part = replace(program, sweeps=sweeps, shots=shots.stop - shots.start)
            yield _Piece(part, points, shots)


def _slices(count: int, most: int | None) -> list[slice]:
    size = most or count
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _part(sweep: Sweep, points: slice) -> Sweep:
    return Sweep(tuple(_at(step, points) for step in sweep.steps), _at(sweep.measure, points))


def _at(step: PartT, points: slice) -> PartT:
    cut: dict[str, Any] = {
        name: value[points] for name, value in vars(step).items() if isinstance(value, np.ndarray)
    }
    if isinstance(step, Lookup):
        cut["indices"] = step.indices[points]
    elif isinstance(step, Repeat):
        cut["steps"] = tuple(_at(inner, points) for inner in step.steps)
    return type(step)(**vars(step) | cut)


def _joined(program: Program, pieces: list[_Piece], played: list[Readings]) -> Readings:
    whole = np.zeros((pieces[-1].points.stop, *program.shapes[0][1:]), dtype=np.complex128)
    for piece, readings in zip(pieces, played, strict=True):
        if program.single_shot:
            whole[piece.points, piece.shots] = np.concatenate(readings)
        else:
            whole[piece.points] += np.concatenate(readings) * (piece.program.shots / program.shots)
    return program.by_sweep(whole)
