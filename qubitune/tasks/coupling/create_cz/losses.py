"""Of several pulses that make a CZ, one that keeps clear of a defect.

They hold the qubit at slightly different frequencies, and their ramps pause at different ones.
"""

from collections.abc import Generator, Sequence

import numpy as np

from qubitune.hardware.program import Align, Program, Readings, Repeat
from qubitune.tasks.coupling.create_cz.design import PulseDesign
from qubitune.tasks.routines.cz.probes import Prober
from qubitune.tasks.routines.pairs.rounds import measure_to

_MOST_PULSES, _GATES, _SIGMA = 12, 8, 0.08
# A pulse is passed over only if another clearly keeps more.
_APART_SIGMAS = 3.5


def least_lossy(
    prober: Prober, designs: Sequence[PulseDesign]
) -> Generator[Program, Readings, PulseDesign]:
    """The first that keeps the pulsed qubit's excitation about as well as any."""
    pair, pulsed = prober.resonance.pair, prober.resonance.pulsed
    count = int(min(_GATES, prober.resonance.most_cycles))
    sweeps = [
        pair.sweep(pair.x180(pulsed), Align(), Repeat(each.gate.flux_steps(), count))
        for each in designs[:_MOST_PULSES]
    ]
    joint = yield from measure_to(_SIGMA, pair, prober.budget, pulsed, *sweeps, single_shot=True)
    z, sigma, start = (each[:, pair.column(pulsed)] for each in joint[:3])
    kept, error = (1 - z) / (1 + start), np.median(sigma / (1 + start))
    return designs[int(np.argmax(kept >= kept.max() - _APART_SIGMAS * np.sqrt(2) * error))]
