"""Each program as the boxes would play it, and the turns in which aligned ones play together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program
from qubitune.hardware.qubex.playing.layout import Point, Tuning, line_peaks


class Part(NamedTuple):
    target: str
    program: Program
    points: list[Point]
    tunings: list[Tuning]
    """For each point."""

    @property
    def is_heard(self) -> bool:
        """A companion's tones are played, but not captured."""
        return not self.program.companion_of

    @property
    def raw(self) -> bool:
        """A readout frequency changes, so the host demodulates the samples itself."""
        tones = {(p.qubit, p.frequency_ghz) for point in self.points for p in point.probes}
        return self.is_heard and len(tones) > len({qubit for qubit, _ in tones})


Turn = tuple[Part, ...]
"""Parts whose readouts start together, and whose points are equally long."""


def turns_of(parts: Sequence[Part], muxes: Mapping[str, str]) -> list[Turn]:
    """Of aligned parts. Raises `InstrumentError` if a companion would have to wait its turn."""
    turns: list[list[Part]] = []
    for part in parts:
        objections = [_objection(turn, part, muxes) for turn in turns]
        if None in objections:
            turns[objections.index(None)].append(part)
        elif turns and has_companions(parts):
            raise InstrumentError(f"qubit {part.target} cannot play along: {objections[0]}")
        else:
            turns.append([part])
    return list(map(_evened, turns))


def has_companions(parts: Sequence[Part]) -> bool:
    return not all(part.is_heard for part in parts)


def overdrive(points: Sequence[Point], muxes: Mapping[str, str]) -> str | None:
    peak = max(line_peaks(points, muxes).values())
    return f"the tones on one readout line add up to {peak:.3g} of full scale" if peak > 1 else None


def _objection(turn: Sequence[Part], part: Part, muxes: Mapping[str, str]) -> str | None:
    first, heard = turn[0], [each for each in (*turn, part) if each.is_heard]
    if len(heard) > 1 and any(each.raw for each in heard):
        return "a readout frequency is swept"
    if any(first.tunings) or any(part.tunings):
        return "an oscillator must move"
    ours, theirs = ([p.start_ns for at in each.points for p in at.probes] for each in (first, part))
    if (
        (len(first.points), len(ours)) != (len(part.points), len(theirs))
        or first.program.shots != part.program.shots
        or not np.allclose(ours, theirs, rtol=0, atol=1e-3)
    ):
        return "the programs are not aligned"
    on_line = [each.points for each in (*turn, part) if muxes[each.target] == muxes[part.target]]
    together = [
        at_once[0]._replace(probes=[probe for point in at_once for probe in point.probes])
        for at_once in zip(*on_line, strict=True)
    ]
    return overdrive(together, muxes)


def _evened(parts: Sequence[Part]) -> Turn:
    """A rest that is shorter than the lab's margin grows to that, and only for some."""
    lengths_ns = np.max([[point.length_ns for point in part.points] for part in parts], axis=0)
    return tuple(
        part._replace(
            points=[
                point._replace(length_ns=length_ns)
                for point, length_ns in zip(part.points, lengths_ns.tolist(), strict=True)
            ]
        )
        for part in parts
    )
