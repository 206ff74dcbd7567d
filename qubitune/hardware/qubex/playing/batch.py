"""Plays a batch of programs on the boxes, and sorts what they capture back into readings."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qubex.playing.boxes import Boxes, Captured, nothing_playing
from qubitune.hardware.qubex.playing.layout import line_peaks, points_of
from qubitune.hardware.qubex.playing.packing import Track, Upload, uploads_of
from qubitune.hardware.qubex.playing.pieces import Piece, pieces_of
from qubitune.model.chip import is_coupling

_Values = NDArray[np.complex128]


def play(
    boxes: Boxes, programs: Mapping[str, Program], muxes: Mapping[str, str]
) -> dict[str, Readings | InstrumentError]:
    """`muxes` names each qubit's readout line."""
    failures: dict[str, InstrumentError] = {}
    pieces: list[Piece] = []
    for target, program in programs.items():
        try:
            with nothing_playing("compiling"):
                pieces += _pieces(boxes, target, program, muxes)
        except InstrumentError as error:
            failures[target] = error
    values = {target: _empty(program) for target, program in programs.items()}
    pending = uploads_of(pieces, boxes.family, muxes)
    while pending:
        upload = pending.pop(0)
        if all(piece.target in failures for piece in upload.pieces):
            continue
        try:
            captured = boxes.play(upload)
        except InstrumentError as error:
            if len(upload.pieces) == 1:
                failures[upload.pieces[0].target] = error
            else:  # Alone, only those that caused it fail.
                pending += [Upload([Track((each,), len(each.shots))]) for each in upload.pieces]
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


def _pieces(boxes: Boxes, target: str, program: Program, muxes: Mapping[str, str]) -> list[Piece]:
    points = points_of(target, program, boxes.family, boxes.form)
    if unwired := {qubit for point in points for qubit in point.qubits} - muxes.keys():
        raise InstrumentError(f"qubit {min(unwired)} is not in the wiring")
    if (peak := max(line_peaks(points, muxes).values())) > 1:
        raise InstrumentError(f"its tones on one readout line add up to {peak:.3g} of full scale")
    # A moved oscillator comes back with another phase, and a gate rests on two ports' phases.
    retunes = program.retunes and not is_coupling(target)
    # A point with no drive keeps that of the one before, so that the two stay in one upload.
    trains, tunings = next((point.trains for point in reversed(points) if point.trains), []), []
    for point in points:
        trains = point.trains or trains
        tunings.append(boxes.tuning(point._replace(trains=trains), retunes))
    return list(pieces_of(target, program, points, tunings, boxes.family))


def _empty(program: Program) -> _Values:
    count = sum(sweep.points * sweep.measurements for sweep in program.sweeps)
    return np.zeros((count, program.shots) if program.single_shot else count, np.complex128)


def _readings(track: Track, captured: Captured) -> Iterator[tuple[Piece, int, _Values]]:
    """Each measurement's values, in the order in which they were taken."""
    copies: dict[tuple[Piece, int], list[_Values]] = {}
    rows = Counter[str]()
    for _, piece, point, first in track.placed:
        for at, probe in enumerate(point.probes):
            if first is not None:
                row = captured[probe.qubit][rows[probe.qubit]]
                copies.setdefault((piece, first + at), []).append(row)
            rows[probe.qubit] += 1
    for (piece, reading), own in copies.items():
        yield piece, reading, np.transpose(own).ravel()
