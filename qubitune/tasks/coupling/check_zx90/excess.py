"""How far a gate's error lies beyond its coherence limit, from all rounds so far."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.coupling.check_zx90.trains import Expected, TrainDecays, spacing_ns
from qubitune.tasks.coupling.check_zx90.wrong_rotations import Rotations
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.decay import (
    IDLE_EXPOSURE,
    gate_error,
    gate_exposures_ns,
    stored_rates,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.pairs.rounds import pooled
from qubitune.tasks.task import Estimate

# One sigma of a stored lifetime, and of what the drive and slow noise are modelled to add.
_LIFETIME_ERROR, _MODEL_ERROR = 0.04, 0.15
# Further apart than this, the lifetimes have changed since they were stored.
_CHANGED_SIGMAS = 2.0
# Of the excess. Coherent flips spoil a few trains badly, and a slope has too few of each length to
# show that scatter: a round that drew none would read low and seem precise.
_DRAW_ERROR = 0.2


@dataclass
class ZX90ErrorBudget:
    tones: Tones
    gate: ZX90
    rotations: Rotations
    rounds: list[TrainDecays] = field(default_factory=list)

    @property
    def counted(self) -> list[TrainDecays]:
        """The rounds of the latest kind."""
        return [each for each in self.rounds if each.is_slope == self.rounds[-1].is_slope]

    @property
    def expected(self) -> Expected:
        return Expected(self.rates, self.idle_rates)

    @property
    def error(self) -> Estimate:
        losses = self._pooled(
            [Estimate(v, math.hypot(e, self.from_draw)) for v, e in self._counted_losses]
        )
        waiting = spacing_ns(self.tones.direction) / 2 * np.tile(IDLE_EXPOSURE, 2) @ self.idle_rates
        turned, turned_error = (each / 0.8 for each in self.rotations.error)
        whole = losses.value - waiting + turned + self._wander_losses
        return _as_error(Estimate(whole, math.hypot(losses.error, turned_error)))

    @property
    def from_draw(self) -> float:
        """One sigma of a round's losses by the trains that were drawn, beyond what it states."""
        if not self.rounds[-1].is_slope:
            return 0.0
        seen = float(np.mean([each.value for each in self._counted_losses]))
        return _DRAW_ERROR * max(seen - float(self._exposures_ns @ self.idle_rates), 0.0)

    @property
    def limit(self) -> Estimate:
        """From the stored lifetimes, as far as this task's own measurements of them agree."""
        direction, exposures_ns = self.tones.direction, self._exposures_ns
        idled = [each.idle_rates for each in self.rounds]
        decay = self._pooled(
            [Estimate(float(exposures_ns @ v), math.hypot(*(exposures_ns * e))) for v, e in idled]
        )
        if direction.has_lifetimes:
            parts = exposures_ns * stored_rates(direction)
            # A T1 that differs from job to job moves the trains, and not what is stored.
            scatter = self._t1_scatter / math.sqrt(max(len(self.counted), 1))
            stored = Estimate(parts.sum(), math.hypot(*(_LIFETIME_ERROR * parts), scatter))
            apart = math.hypot(decay.error, stored.error)
            if abs(decay.value - stored.value) < _CHANGED_SIGMAS * apart:
                # They may have grown by less than shows, which would excuse a bad gate.
                doubt = math.hypot(stored.error, max(stored.value - decay.value, 0.0))
                decay = pooled([decay, stored._replace(error=doubt)])
        at_rest = self.gate.gate_ns * np.tile(IDLE_EXPOSURE, 2) @ self.idle_rates
        modelled = exposures_ns @ self.idle_rates - at_rest + self._wander_losses / 4
        error = math.hypot(decay.error, _MODEL_ERROR * modelled)
        losses = decay.value + self._wander_losses
        # Decay cannot take again what the usual excess, a quarter as much, has taken.
        kept = math.exp(-losses / 4)
        return Estimate(*(kept * each for each in _as_error(Estimate(losses, error))))

    @property
    def idle_rates(self) -> Array:
        """The latest word on the four lifetimes, to choose lengths with."""
        stored = stored_rates(self.tones.direction)
        measured = [each.idle_rates[0] for each in self.rounds]
        return np.clip(np.mean(measured, axis=0), stored / 8, None) if measured else stored

    @property
    def limit_rates(self) -> Array:
        """Of the control's and the target's coherence in a train, per gate."""
        shares = np.array([[0, 1, 0, 0.5], [0.5, 0, 0.5, 0.5]])
        return np.asarray(self.gate.gate_ns * shares @ self.idle_rates)

    @property
    def rates(self) -> Array:
        if not self.rounds:
            return self.limit_rates
        found = zip(*(each.rates for each in self.counted), strict=True)
        return np.maximum([self._pooled(list(each)).value for each in found], self.limit_rates / 8)

    @property
    def leakage(self) -> Estimate:
        return pooled(each.leakage for each in self.rounds)

    @property
    def _counted_losses(self) -> list[Estimate]:
        return [each.losses for each in self.counted]

    @staticmethod
    def _pooled(estimates: list[Estimate]) -> Estimate:
        """A round that saw less decay states a smaller error, so each is weighed by its share."""
        size = float(np.median([abs(value) for value, _ in estimates]))
        return pooled(
            Estimate(v, e * np.clip(size / max(v, 1e-12), 0.7, 1.4)) for v, e in estimates
        )

    @cached_property
    def _exposures_ns(self) -> Array:
        return gate_exposures_ns(self.tones.direction, self.gate)

    @cached_property
    def _t1_scatter(self) -> float:
        direction = self.tones.direction
        moved = [
            direction.pair.values[qubit].get("t1_scatter", 0.0)
            * direction.decay_rates(qubit)[0]
            / 2
            for qubit in direction.pair.qubits
        ]
        return math.hypot(*moved) * float(self.gate.gate_ns)

    @cached_property
    def _wander_losses(self) -> float:
        unknowns, setting = self.tones.unknowns()[0], r.Setting.of(self.gate)
        return (
            float(r.coherent_error(r.wander_errors(self.tones.direction, unknowns, setting))) / 0.8
        )


def _as_error(losses: Estimate) -> Estimate:
    return Estimate(float(gate_error(losses.value)), 0.8 * losses.error * math.exp(-losses.value))
