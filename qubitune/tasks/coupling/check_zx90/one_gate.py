"""Whether one gate is a ZX90 at all. Trains of an even length cannot tell it from one with a
further half turn of either qubit, such as its own inverse."""

from collections.abc import Generator

import numpy as np

from qubitune.hardware.program import Align, Program, Readings
from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.pairs.rounds import measure_to
from qubitune.tasks.task import Estimate

_SHOTS, _POINT_SIGMA = 60, 0.16
_FIRST, _SECOND = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])


def least_parity(direction: Direction, gate: ZX90) -> Generator[Program, Readings, Estimate]:
    """The least of four results that are 1 for a ZX90. Any half turn makes one of them -1."""
    pair, control, target = direction.pair, gate.control, gate.target
    # The control stays in its state, and turns the target to one side or the other.
    turning = pair.sweep(
        *(pair.x180(target, where=_SECOND < 0), Align(), pair.x180(control, where=_FIRST < 0)),
        *gate.steps(),
        direction.quarter_turn(0.0, True, _FIRST < 0),
    )
    # Along X, the target stays, and turns the control about Z.
    turned = pair.sweep(
        *(pair.x90(control, np.pi * (_FIRST < 0)), pair.x90(target, np.pi / 2 * _SECOND)),
        *gate.steps(),
        *(pair.x90(control, -np.pi / 2), pair.x90(target, -np.pi / 2)),
    )
    joint = yield from measure_to(_POINT_SIGMA, pair, pair.budget(_SHOTS), target, turning, turned)
    columns = [pair.column(control), pair.column(target)]
    both = _FIRST * _SECOND
    signs = np.array([[_FIRST, -both], [both, _SECOND]]).mT
    z, sigma = ((each / joint.start)[:, columns].reshape(2, 4, 2) for each in joint[:2])
    parities, errors = (signs * z).mean(axis=1), sigma.mean(axis=1) / 2
    return Estimate(float(parities.min()), float(errors.flat[parities.argmin()]))
