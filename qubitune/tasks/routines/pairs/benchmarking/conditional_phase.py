"""How far a stored CZ's conditional phase is from π, by Ramsey fringes around trains of it."""

from collections.abc import Generator
from itertools import product

import numpy as np

from qubitune.hardware.program import Align, Program, Readings, Repeat
from qubitune.tasks.routines.pairs.gate import Gate
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pairs.rounds import measure_to
from qubitune.tasks.task import Estimate, Finding

# Each train says how many turns the next has made. In a longer one, leakage would add up too.
_GATES = np.array([1, 3, 9])
_PHASES_RAD = np.pi / 2 * np.array([0, 2, 1, 3])
# Of a point. It gives the phase to 1°.
_SIGMA, _FIRST_SHOTS = 0.15, 50
# A train's phase is read only if it is known this well.
_MOST_ERROR_RAD = 0.5


def measure_conditional_phase(pair: Pair) -> Generator[Program, Readings, Estimate | Finding]:
    """The excess of one gate, in radians, counted the way that a positive static ZZ adds to it."""
    gate = Gate.stored(pair)
    gates, flipped, phases_rad = np.array(list(product(_GATES, (0, 1), _PHASES_RAD))).T
    sweep = pair.sweep(
        *(pair.x180(gate.control, where=flipped), Align(), pair.x90(gate.target), Align()),
        *(Repeat(gate.steps, gates.astype(np.int64)), pair.x90(gate.target, phases_rad)),
    )
    joint = yield from measure_to(_SIGMA, pair, pair.budget(_FIRST_SHOTS), gate.target, sweep)
    if joint.is_faint:
        return no_signal(pair, joint)
    column = pair.column(gate.target)
    z = (joint.z / joint.start)[:, column].reshape(len(_GATES), 2, -1)
    phasors = z @ np.exp(-1j * _PHASES_RAD) / 2
    sigma = np.sqrt(np.mean((joint.sigma / joint.start)[:, column] ** 2) / 2)
    errors_rad = np.hypot.reduce(sigma / np.maximum(np.abs(phasors), 1e-9), axis=1)
    # Each train is odd, so it should give half a turn.
    turned = -phasors[:, 1] * phasors[:, 0].conj()
    excess = Estimate(0.0, np.pi)
    for count, seen, error_rad in zip(_GATES, turned, errors_rad, strict=True):
        if error_rad > _MOST_ERROR_RAD:
            break
        surprise_rad = np.angle(seen * np.exp(-1j * count * excess.value))
        excess = Estimate(float(excess.value + surprise_rad / count), float(error_rad / count))
    return excess
