"""The only way from the device to a driver: refuses what is out of limits, splits what is large."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, Protocol

import numpy as np

from qubitune.hardware.backend import Capabilities, InstrumentError
from qubitune.hardware.limits import objection, shape_objection
from qubitune.hardware.program import Program, Readings, Sweep


class RunsPrograms(Protocol):
    """That much of a `Driver`."""

    capabilities: Capabilities

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]: ...


class _Piece(NamedTuple):
    program: Program
    readings: slice
    """Among all the measurements of the whole program."""
    shots: slice


def run_within_limits(
    driver: RunsPrograms, programs: Mapping[str, Program], max_amplitude: float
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
    if deserted := _deserted(programs, pieces, outcomes.keys()):
        outcomes |= run_within_limits(driver, deserted, max_amplitude)
    for target in pieces.keys() - outcomes.keys():
        outcomes[target] = _joined(programs[target], pieces[target], played[target])
    return outcomes


def _deserted(
    programs: Mapping[str, Program], pieces: Mapping[str, list[_Piece]], failed: Set[str]
) -> dict[str, Program]:
    """Those beside which a tone stopped midway, which moves their clouds from piece to piece.

    A job whose companion has failed is lost anyway.
    """
    stopped = {t for t in failed if len(pieces.get(t, ())) > 1 and not programs[t].companion_of}
    return {
        target: programs[target]
        for target in pieces
        if target not in failed
        and not programs[target].companion_of
        and stopped.intersection(programs[target].aligned_with)
    }


def _pieces(program: Program, capabilities: Capabilities) -> Iterator[_Piece]:
    whole = program if capabilities.lowers_loops else program.flat
    for shots in _slices(program.shots, capabilities.max_shots):
        for points in _slices(program.points, capabilities.max_points):
            sweeps, readings = _between(whole, points)
            part = replace(program, sweeps=sweeps, shots=shots.stop - shots.start)
            yield _Piece(part, readings, shots)


def _between(program: Program, points: slice) -> tuple[tuple[Sweep, ...], slice]:
    """The sweeps of those points, and the places of their measurements among all."""
    sweeps, start = [], 0
    for sweep in program.sweeps:
        own = np.arange(max(points.start - start, 0), min(points.stop - start, sweep.points))
        if len(own):
            sweeps.append(sweep if len(own) == sweep.points else sweep.part(own))
        start += sweep.points
    counts = [sweep.measurements for sweep in program.sweeps for _ in range(sweep.points)]
    return tuple(sweeps), slice(sum(counts[: points.start]), sum(counts[: points.stop]))


def _slices(count: int, most: int | None) -> list[slice]:
    size = most or count
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _joined(program: Program, pieces: list[_Piece], played: list[Readings]) -> Readings:
    shots = (program.shots,) if program.single_shot else ()
    whole = np.zeros((pieces[-1].readings.stop, *shots), dtype=np.complex128)
    for (part, places, own_shots), readings in zip(pieces, played, strict=True):
        values = np.concatenate([np.ravel(each) for each in readings])
        if program.single_shot:
            whole[places, own_shots] = values.reshape(-1, part.shots)
        else:
            whole[places] += values * (part.shots / program.shots)
    return program.by_sweep(whole)
