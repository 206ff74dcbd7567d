"""The probe's trains of one gate, which give its amplitude."""

import math

import numpy as np

from qubitune.hardware.program import Measure, Repeat, Sweep
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.qubit.check_drift.rungs import PhaseRate, Rungs, phasors_of, quarters_of
from qubitune.tasks.routines.compression import Compression
from qubitune.tasks.routines.gates.trains import half_of
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Context, Estimate

# Each about three times the last, which a phase known to a quarter of a radian allows.
_RUNGS = 4
# In quarter turns, for a gate of one and of two. They give about 0.15 % and 0.1 %.
_LONGEST = {1: 108, 2: 172}
_SHORTEST_TOP = 16
# Of T2 echo. A train then keeps some signal while T1 has dropped to a fifth.
_LONGEST_SHARE = 0.3
_ASSUMED_T2_NS = 10e3
# Shares of the amplitude: a day's swing, the most that is reported, and the search.
_USUAL, _REACH, _WIDEST = 0.01, 0.12, 0.3
# Trains that are less sure than this of their gate give no amplitude.
_LEAST_LOG_ODDS = 0.0
# A share of the signal, for the shot before and an error within reach; and shot noise's variances.
_MOST_LEFT_OVER, _LEFT_OVER_NOISES = 0.25, 2.5
# The share of a detuning's effect that two levels, and its lowest order, may get wrong.
_DETUNING_DOUBT = 0.3


class AmplitudeRungs:
    def __init__(self, context: Context, pulse: GatePulse, quarter_turns: int) -> None:
        self.pulse, self.quarter_turns = pulse, quarter_turns
        t2_ns = lifetime_ns(context, "t2_echo") or _ASSUMED_T2_NS
        fading = t2_ns * quarter_turns / pulse.duration_ns
        # A point must fit one upload, with its three added quarters and its readout.
        room = quarter_turns * ((context.capabilities.upload_pulses or math.inf) - 6)
        top = max(min(_LONGEST[quarter_turns], _LONGEST_SHARE * fading, room), _SHORTEST_TOP)
        whole_turns = (top / 4) ** (np.arange(_RUNGS) / (_RUNGS - 1))
        self._quarters = 4 * np.maximum(whole_turns.round(), np.arange(_RUNGS) + 1).astype(np.int64)
        # A rung's four points add one and a half quarters on average.
        lengths = np.asarray(self._quarters + 1.5, dtype=np.float64)
        self._rungs = Rungs(lengths, fading, _USUAL * np.pi / 2, _WIDEST * np.pi / 2)

    def sweep(self, measure: Measure) -> Sweep:
        rung, added = quarters_of(_RUNGS)
        whole, odd = np.divmod(self._quarters[rung] + added, self.quarter_turns)
        half = half_of(self.pulse, self.quarter_turns)
        first = (Repeat((half.play(),), odd),) if odd.any() else ()
        return Sweep((*first, Repeat((self.pulse.play(),), whole)), measure)

    def read(self, polarisations: Array, gain: float, shots: int) -> PhaseRate:
        """By how much each quarter turn is too long."""
        excess = self._rungs.read(phasors_of(polarisations)[None], gain, shots)
        # Points half a turn apart cancel. If not, the gate is so far off that a fit is by chance.
        left_over = float(polarisations.reshape(2, -1).mean(axis=0).var())
        allowed = (_MOST_LEFT_OVER * gain) ** 2 + _LEFT_OVER_NOISES / (2 * shots)
        return excess if left_over < allowed else excess._replace(log_odds=-math.inf)

    def amplitude(self, excess: PhaseRate, detuning_rad_per_ns: float) -> Estimate | None:
        """The one that would be right on resonance, if the trains show it."""
        detuned_rad = self._added_by(detuning_rad_per_ns)
        share = (excess.estimate.value - detuned_rad) / (np.pi / 2)
        error = math.hypot(excess.estimate.error, _DETUNING_DOUBT * detuned_rad) / (np.pi / 2)
        if excess.log_odds < _LEAST_LOG_ODDS or abs(share) > _REACH:
            return None
        linear = self.pulse.amplitude / (1 + share)
        found = Estimate(linear, linear * error / (1 + share))
        return Compression().correct(self.pulse.amplitude, found, self.pulse.fullness)

    def _added_by(self, detuning_rad_per_ns: float) -> float:
        """A detuning lengthens each quarter turn, by the second order of the Dyson series. DRAG
        also slopes the pulse's spectrum, down towards the 1-2 line, whatever sign its beta has."""
        angle_rad = self.quarter_turns * np.pi / 2
        turned = np.exp(1j * angle_rad * self.pulse.turned_shares)
        pairs = (turned.cumsum() - turned / 2) @ turned.conj() * np.exp(0.5j * angle_rad)
        slice_rad = detuning_rad_per_ns * self.pulse.duration_ns / len(turned)
        tilted_rad = slice_rad**2 / 2 * pairs.real / math.sin(angle_rad / 2) / self.quarter_turns
        return float(tilted_rad + np.pi / 2 * abs(self.pulse.beta) * detuning_rad_per_ns)
