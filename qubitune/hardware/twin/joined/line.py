"""What the other tones on a readout line, and their qubits' states, do to one tone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Program
from qubitune.hardware.twin.readout import Company, Resonator, Signal
from qubitune.hardware.twin.transmon import Array


class Tones(NamedTuple):
    """One for each point, or one for all."""

    frequency_ghz: Array
    amplitude: Array
    duration_ns: float

    def passed(self, resonator: Resonator) -> Signal:
        """`(points, 2)`: the share that passes a resonator, with its qubit in level 0 and 1."""
        field = resonator.lineshape(self.frequency_ghz, self.amplitude)[:, :2]
        return 1 - resonator.absorbed(self.duration_ns) * field


class LineMate(NamedTuple):
    resonator: Resonator
    tones: Tones
    excited: Array


def tones_of(program: Program) -> Tones:
    sweeps = program.flat.sweeps
    tones, ends = np.empty((2, program.points)), np.cumsum([sweep.points for sweep in sweeps])
    for sweep, end in zip(sweeps, ends.tolist(), strict=True):
        own = tones[:, end - sweep.points : end]
        own[0], own[1] = sweep.measure.frequency_ghz, sweep.measure.amplitude
    if (tones == tones[:, :1]).all():
        tones = tones[:, :1]
    return Tones(tones[0], tones[1], sweeps[0].measure.duration_ns)


def company(tones: Tones, mates: Sequence[LineMate], compression: float) -> Company:
    """The amplifier's gain falls by `compression` times the power of each other tone."""
    gains = np.empty((len(mates[0].excited), len(mates), 2), dtype=complex)
    for place, mate in enumerate(mates):
        passed = tones.passed(mate.resonator)
        power = np.abs(mate.tones.amplitude[:, None] * mate.tones.passed(mate.resonator)) ** 2
        gains[:, place] = passed / passed[:, :1] / (1 + compression * power)
    return Company(gains, np.column_stack([mate.excited for mate in mates]))
