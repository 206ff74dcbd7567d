"""What a cross-resonance tone does to its gate by driving the control's other neighbours."""

from functools import lru_cache

import numpy as np

from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Chord
from qubitune.hardware.twin.pairs.stretches import unitary
from qubitune.hardware.twin.pairs.superoperators import QUANTA
from qubitune.hardware.twin.transmon import Array

# Further than this from its lines, a spectator follows even a 16 ns ramp there and back.
_REACH_GHZ = 0.1


def kept_by_spectators(pair: Pair, chord: Chord) -> Array:
    """The share of each element of the state that is left after the chord.

    A spectator that ends differently for the control's 0 and 1 has measured the control. It is
    taken to start each chord at rest.
    """
    kept = np.ones(2)
    for control, spectators in enumerate(pair.spectators):
        tones = [t for t in chord.tones if t.qubit == control != pair.nearest(t.carrier_ghz)]
        if tones:
            first_rad = tones[0].phase_rad
            tones = [t._replace(qubit=0, phase_rad=t.phase_rad - first_rad) for t in tones]
            for spectator in spectators:
                kept[control] *= _overlap(spectator, chord._replace(tones=tuple(tones)))
    return np.repeat(np.prod(kept[:, None] ** QUANTA**2, axis=0), 2)


@lru_cache(4096)
def _overlap(with_spectator: Pair, chord: Chord) -> float:
    spectator = with_spectator.transmons[1]
    lines_ghz = spectator.frequency_ghz + spectator.anharmonicity_ghz * np.array([0, 0.5, 1])
    if np.abs(np.subtract.outer(lines_ghz, chord.carriers_ghz)).min() > _REACH_GHZ:
        return 1.0
    by_level = unitary(with_spectator, chord).reshape(3, 3, 3, 3)
    # The control's own leakage is not the spectator's doing, and is in the pair's channel already.
    low, high = (
        ends / np.linalg.norm(ends, axis=0) for ends in (by_level[0, :, 0], by_level[1, :, 1])
    )
    return float(np.abs((low.conj() * high).sum(axis=0)) @ spectator.thermal_state)
