"""Measures the static ZZ of a coupling, and gives the exchange coupling that would cause it.

Sequence: an echo of one qubit, with the other flipped in its middle (`pairs/static_zz.py`).
Model: the state 11 is pushed by 20 and 02, to each of which it couples by √2 J.
Accepted if: each delay's phase follows from those before, and the ZZ is known to 2 % or 6 kHz.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance.collisions import nearest_lines
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.pairs.pair import QUBIT_INPUTS, Pair
from qubitune.tasks.routines.pairs.static_zz import measure_static_zz
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Rounds, Task

# Unless the lines are near a collision, this moves the ZZ by less than its error.
_FREQUENCY = Input(parameter=p.QUBIT_FREQUENCY, tolerance=1e-3)
# A stored anharmonicity may be old.
_ANHARMONICITY_ERROR_MHZ = 2.0
_MOST_STRENGTH_ERROR = 0.04
# About the width of a π pulse's spectrum.
_COLLIDING_GHZ = 0.06

SPEC = TaskSpec(
    name="CheckStaticZZ",
    target="coupling",
    qubit_inputs=(_FREQUENCY, *(i for i in QUBIT_INPUTS if i is not settings.ANY_FREQUENCY)),
    outputs=(Output(parameter=p.STATIC_ZZ), Output(parameter=p.COUPLING_STRENGTH, optional=True)),
    run_parameters=settings.SHOT_PARAMETERS,
    typical_chip_seconds=0.7,
    typical_rounds=1.1,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    finding = yield from measure_static_zz(pair)
    lines, gap_ghz = nearest_lines(Direction(pair, *pair.qubits), driven=False)
    if finding.status in ("NO_ECHO", "NO_SIGNAL") and gap_ghz < _COLLIDING_GHZ:
        reason = f"{finding.reason} There is a collision: {lines}."
        return replace(finding, status="COLLISION", reason=reason)
    if finding.status != SUCCESS:
        return finding
    if not all("anharmonicity" in values for values in pair.values.values()):
        remark = "The coupling strength needs both anharmonicities."
    elif strength := _strength(pair, finding.values[p.STATIC_ZZ.name]):
        finding = replace(finding, values={**finding.values, p.COUPLING_STRENGTH.name: strength})
        remark = f"That is a coupling of {strength.value:.1f} ± {strength.error:.1f} MHz."
    else:
        remark = "At these frequencies it does not fix the coupling strength."
    return replace(finding, reason=f"{finding.reason} {remark}")


def _strength(pair: Pair, zz: Estimate) -> Estimate | None:
    first, second = pair.values.values()
    apart_mhz = 1e3 * (first["qubit_frequency"] - second["qubit_frequency"])
    given = np.array([zz.value, 1e3 * first["anharmonicity"], 1e3 * second["anharmonicity"]])
    steps = np.diag([zz.error, _ANHARMONICITY_ERROR_MHZ, _ANHARMONICITY_ERROR_MHZ])
    found, *moved = (_exchange_mhz(apart_mhz, *each) for each in (given, *(given + steps)))
    error = math.hypot(*(each - found for each in moved))
    return Estimate(found, error) if error < _MOST_STRENGTH_ERROR * found else None


def _exchange_mhz(apart_mhz: float, zz_mhz: float, first_mhz: float, second_mhz: float) -> float:
    """From the two anharmonicities. NaN if no exchange gives that ZZ."""
    squared = np.float64(0.0)
    with np.errstate(all="ignore"):
        # The measured lines have pushed each other apart, by an amount that depends on the result.
        for _ in range(8):
            bare_mhz = np.copysign(np.sqrt(apart_mhz**2 - 4 * squared), apart_mhz)
            gaps_mhz = zz_mhz - np.array([first_mhz + bare_mhz, second_mhz - bare_mhz])
            squared = zz_mhz / np.sum(2 / gaps_mhz)
        return float(np.sqrt(squared))


TASK = naming_rounds(Task(SPEC, measure), "the same delays, until the signal was clear")
