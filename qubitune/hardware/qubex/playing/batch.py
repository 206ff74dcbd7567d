"""Plays a batch of programs on the boxes, and sorts what they capture back into readings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qubex.playing.boxes import Boxes, Captured, nothing_playing
from qubitune.hardware.qubex.playing.layout import points_of
from qubitune.hardware.qubex.playing.packing import Track, Upload, uploads_of
from qubitune.hardware.qubex.playing.parts import Part, Turn, has_companions, overdrive, turns_of
from qubitune.hardware.qubex.playing.pieces import Chord, Piece, chords_of
from qubitune.model.chip import is_coupling

_Values = NDArray[np.complex128]
_Outcomes = dict[str, Readings | InstrumentError]


def play(boxes: Boxes, programs: Mapping[str, Program], muxes: Mapping[str, str]) -> _Outcomes:
    """`muxes` names each qubit's readout line."""
    groups: dict[tuple[str, ...], dict[str, Program]] = {}
    for target, program in programs.items():
        groups.setdefault(program.aligned_with or (target,), {})[target] = program
    outcomes: _Outcomes = {}
    turns = [turn for group in groups.values() for turn in _turns(boxes, group, muxes, outcomes)]
    while turns:
        played, again = _play_turns(boxes, turns, muxes), list[Turn]()
        for turn in turns:
            if len(turn) > 1 and _has_failed(turn, played) and not has_companions(turn):
                # Halving finds those that caused it. The rest start afresh, since a tone that
                # stopped midway would move their clouds.
                again += turn[: len(turn) // 2], turn[len(turn) // 2 :]
            else:
                outcomes |= {part.target: played[part.target] for part in turn}
        turns = again
    return outcomes


def _turns(
    boxes: Boxes, group: Mapping[str, Program], muxes: Mapping[str, str], failures: _Outcomes
) -> list[Turn]:
    """Of those aligned programs that can be played. It adds the others to `failures`."""
    parts = []
    for target, program in group.items():
        try:
            with nothing_playing("compiling"):
                parts.append(_part(boxes, target, program, muxes))
        except InstrumentError as error:
            failures[target] = error
    try:
        failed = group.keys() & failures.keys()
        if failed and any(program.companion_of for program in group.values()):
            raise InstrumentError(f"on qubit {min(failed)} beside it, {failures[min(failed)]}")
        return turns_of(parts, muxes)
    except InstrumentError as error:
        failures |= {part.target: error for part in parts}
        return []


def _play_turns(boxes: Boxes, turns: Sequence[Turn], muxes: Mapping[str, str]) -> _Outcomes:
    """The parts of a turn fail together."""
    failures: _Outcomes = {}
    chords: list[Chord] = []
    for turn in turns:
        try:
            with nothing_playing("compiling"):
                chords += list(chords_of(turn, boxes.family))
        except InstrumentError as error:
            failures |= {part.target: error for part in turn}
    programs = {part.target: part.program for turn in turns for part in turn}
    values = {target: _empty(program) for target, program in programs.items()}
    pending = uploads_of(chords, boxes.family, muxes)
    while pending:
        upload = pending.pop(0)
        if all(piece.target in failures for piece in upload.pieces):
            continue
        try:
            captured = boxes.play(upload)
        except InstrumentError as error:
            if len(upload.chords) == 1:
                failures |= {piece.target: error for piece in upload.pieces}
            else:  # Alone, only those that caused it fail.
                pending += [Upload([Track.alone(each)]) for each in upload.chords]
            continue
        for track in upload.tracks:
            for piece, reading, shots in _readings(track, captured):
                if piece.single_shot:
                    own = piece.shots
                    values[piece.target][reading, own.start : own.stop] = shots[: len(own)]
                else:
                    share = len(piece.shots) / programs[piece.target].shots
                    values[piece.target][reading] += shots.mean() * share
    return {t: failures.get(t) or program.by_sweep(values[t]) for t, program in programs.items()}


def _has_failed(turn: Turn, played: _Outcomes) -> bool:
    return isinstance(played[turn[0].target], InstrumentError)


def _part(boxes: Boxes, target: str, program: Program, muxes: Mapping[str, str]) -> Part:
    points = points_of(target, program, boxes.family, boxes.form)
    if unwired := {qubit for point in points for qubit in point.qubits} - muxes.keys():
        raise InstrumentError(f"qubit {min(unwired)} is not in the wiring")
    if why := overdrive(points, muxes):
        raise InstrumentError(why)
    # A moved oscillator comes back with another phase, and a gate rests on two ports' phases.
    retunes = program.retunes and not is_coupling(target)
    # A point with no drive keeps that of the one before, so that the two stay in one upload.
    trains, tunings = next((point.trains for point in reversed(points) if point.trains), []), []
    for point in points:
        trains = point.trains or trains
        tunings.append(boxes.tuning(point._replace(trains=trains), retunes))
    return Part(target, program, points, tunings)


def _empty(program: Program) -> _Values:
    count = sum(sweep.points * sweep.measurements for sweep in program.sweeps)
    return np.zeros((count, program.shots) if program.single_shot else count, np.complex128)


def _readings(track: Track, captured: Captured) -> Iterator[tuple[Piece, int, _Values]]:
    """Each measurement's values, in the order in which they were taken."""
    copies: dict[tuple[Piece, int], list[_Values]] = {}
    rows = Counter[str]()
    for _, piece, point, first in track.placed:
        for at, probe in enumerate(point.probes):
            if first is not None and piece.is_heard:
                row = captured[probe.qubit][rows[probe.qubit]]
                copies.setdefault((piece, first + at), []).append(row)
            rows[probe.qubit] += 1
    for (piece, reading), own in copies.items():
        yield piece, reading, np.transpose(own).ravel()
