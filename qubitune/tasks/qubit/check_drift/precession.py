"""The probe's Ramsey rungs, which give the detuning."""

import numpy as np

from qubitune.hardware.program import Measure, Play, Sweep, Wait
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.qubit.check_drift.rungs import PhaseRate, Rungs, phasors_of, quarters_of
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Context

RAD_PER_NS_PER_MHZ = 2e-3 * np.pi
REACH_MHZ = 2.1
"""A little over 2 MHz, so that noise does not fail a qubit that is just within that."""

# The first has no wait and the rest about double, so no detuning that the pulses reach can alias.
_RUNGS = 8
# This gives about 6 kHz, and a longer one would need a further rung.
_LONGEST_NS = 6500.0
# Beyond this share of T2*, too little is left to follow the rung before.
_LONGEST_SHARE = 0.6
_ASSUMED_T2_STAR_NS = 5e3
# An hour's drift is less, and a jump a few times more.
_USUAL_MHZ = 0.1
# Twice the reach, so that a qubit just beyond that is seen there.
_WIDEST_MHZ = 4.0
# These are driven off the stored frequency, which gives the sign however a backend counts phase.
_MOVED_RUNGS = [3, 4]


class Precession:
    def __init__(self, context: Context, half: GatePulse) -> None:
        t2_star_ns = lifetime_ns(context, "t2_star") or _ASSUMED_T2_STAR_NS
        # The qubit precesses during both pulses too, by how far it has left the pole.
        in_pulses_ns = 2 * half.duration_ns * float(np.sin(np.pi / 2 * half.turned_shares).mean())
        longest_ns = max(min(_LONGEST_SHARE * t2_star_ns, _LONGEST_NS), 10 * in_pulses_ns)
        ratios = (longest_ns / in_pulses_ns) ** (np.arange(_RUNGS) / (_RUNGS - 1))
        self._waits_ns = context.on_grid(in_pulses_ns * (ratios - 1))
        delays_ns = self._waits_ns + in_pulses_ns
        # With the wrong sign, each of the two is then a third of a turn off.
        self._offsets_ghz = np.zeros(_RUNGS)
        self._offsets_ghz[_MOVED_RUNGS] = 0.5 / delays_ns[_MOVED_RUNGS].sum()
        usual, widest = _USUAL_MHZ * RAD_PER_NS_PER_MHZ, _WIDEST_MHZ * RAD_PER_NS_PER_MHZ
        self._half, self._rungs = half, Rungs(delays_ns, t2_star_ns, usual, widest)

    def sweep(self, measure: Measure) -> Sweep:
        (rung, quarters), half = quarters_of(_RUNGS), self._half
        drive_ghz = half.frequency_ghz + self._offsets_ghz[rung]
        first, last = (
            Play(drive_ghz, half.amplitude, half.duration_ns, half.shape, phase_rad, half.beta)
            for phase_rad in (0.0, (quarters + 2) % 4 * np.pi / 2)
        )
        return Sweep((first, Wait(self._waits_ns[rung]), last), measure)

    def read(self, polarisations: Array, gain: float, shots: int) -> PhaseRate:
        """How fast the qubit gains on its stored frequency."""
        phasors = phasors_of(polarisations)
        moved = np.exp(2j * np.pi * self._offsets_ghz * self._rungs.lengths)
        return self._rungs.read(np.array([phasors, phasors.conj()]) * moved, gain, shots)
