"""Lays the programs of several qubits on one timeline, so that their readouts start together.

Programs with equally many points go point by point. Each shot ends as late as the longest, and
waits the difference before its first pulse. All play as many shots as the one that wants most,
since a tone that stopped midway would move the others' clouds.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import DRIVE, READOUT, Program, Sweep, Wait, channels_of

_ROUNDING_NS = 1e-6


class Rhythm(NamedTuple):
    """When a program reads out, or several that are joined."""

    before_ns: NDArray[np.float64]
    """For each point, from the start of its shot to the start of its readout."""
    after_ns: float
    """From there to the next shot."""
    latest_ns: NDArray[np.float64]
    """The most that the two may add up to."""
    shots: int

    def beside(self, other: "Rhythm") -> "Rhythm | None":
        """None if either would have to wait for longer than it may."""
        if len(self.before_ns) != len(other.before_ns):
            return None
        both = self._with(other)
        return both if (both.before_ns + both.after_ns <= both.latest_ns).all() else None

    @property
    def playing_seconds(self) -> float:
        return self.shots * float((self.before_ns + self.after_ns).sum()) * 1e-9

    def _with(self, other: "Rhythm") -> "Rhythm":
        return Rhythm(
            np.maximum(self.before_ns, other.before_ns),
            max(self.after_ns, other.after_ns),
            np.minimum(self.latest_ns, other.latest_ns),
            max(self.shots, other.shots),
        )


def rhythm_of(program: Program) -> Rhythm | None:
    """None unless it drives one qubit, and ends each shot with one readout of one length."""
    sweeps = program.sweeps
    readout_ns = sweeps[0].measure.duration_ns
    if program.retunes or any(
        sweep.measurements > 1
        or sweep.measure.duration_ns != readout_ns
        or not channels_of(sweep.all_steps) <= {DRIVE, READOUT}
        for sweep in sweeps
    ):
        return None
    shots_ns = np.concatenate([sweep.durations_ns for sweep in sweeps])
    latest_ns = shots_ns + program.rest_ns + program.slack_ns + _ROUNDING_NS
    return Rhythm(shots_ns - readout_ns, readout_ns + program.rest_ns, latest_ns, program.shots)


def rhythms_of(programs: Mapping[str, Program]) -> dict[str, Rhythm]:
    """Raises ValueError if the programs cannot be aligned."""
    rhythms = {qubit: own for qubit, each in programs.items() if (own := rhythm_of(each))}
    if len(rhythms) < len(programs) or len({each.points for each in programs.values()}) > 1:
        raise ValueError(
            "programs that play together need equally many points, each with one readout of one "
            "length, on their own qubit's channels and with no retuning"
        )
    return rhythms


def aligned(programs: Mapping[str, Program]) -> dict[str, Program]:
    """By qubit, programs whose shots all start, read out and end together, whatever their slack."""
    rhythms = rhythms_of(programs)
    joint = reduce(Rhythm._with, rhythms.values())
    return {
        qubit: replace(
            program,
            sweeps=_delayed(program.sweeps, joint.before_ns - rhythms[qubit].before_ns),
            shots=joint.shots,
            rest_ns=program.rest_ns + (joint.after_ns - rhythms[qubit].after_ns),
            beside=(),
            aligned_with=tuple(programs),
        )
        for qubit, program in programs.items()
    }


def _delayed(sweeps: tuple[Sweep, ...], waits_ns: NDArray[np.float64]) -> tuple[Sweep, ...]:
    by_sweep = np.split(waits_ns.round(6), np.cumsum([sweep.points for sweep in sweeps])[:-1])
    return tuple(
        Sweep((Wait(own_ns), *sweep.flat.steps), sweep.flat.measure) if own_ns.any() else sweep
        for sweep, own_ns in zip(sweeps, by_sweep, strict=True)
    )
