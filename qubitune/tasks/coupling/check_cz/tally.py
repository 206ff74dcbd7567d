"""What the gate adds to its coherence limit, and that limit, from all rounds so far."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from qubitune.tasks.coupling.check_cz.decay import Decay
from qubitune.tasks.coupling.check_cz.transfers import Transfers
from qubitune.tasks.routines.cz.model import LEAK_WEIGHT, SWAP_WEIGHT
from qubitune.tasks.routines.cz.phases import Phases
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.pairs.coherence_limit import allowed_excess, coherence_limit
from qubitune.tasks.routines.pairs.rounds import pooled
from qubitune.tasks.task import Estimate

# The average error for each share of its coherence that the pulsed qubit loses. It is 0.4 at rest.
# In the swing the higher qubit holds up to two excitations, and the lower one none.
_HIGHER_WEIGHT, _LOWER_WEIGHT = 0.75, 0.36
# Of that same share, what stays in level 2 because the swing was dephased on its way.
_LEFT_BY_DEPHASING = 1 / 4
# The limit may be this many sigmas lower than it seems, which must not excuse the gate.
_LIMIT_SIGMAS = 3.0


@dataclass
class Tally:
    resonance: Resonance
    phases: Phases
    decays: list[Decay] = field(default_factory=list)
    transfers: Transfers | None = None

    @property
    def dephased(self) -> Estimate:
        """By flux noise, in one gate."""
        return _positive(each.dephased for each in self.decays)

    @property
    def lost(self) -> Estimate:
        """Of the pulsed qubit's excitation in one gate, beyond what it loses at rest."""
        return _positive(each.lost for each in self.decays)

    @property
    def faded(self) -> float:
        """Of its coherence, by both."""
        return self.dephased.value + self.lost.value / 2

    @property
    def wander_rad2(self) -> float:
        return self.phases.wander_rad2(self.faded) if self.decays else 0.0

    @property
    def limit(self) -> Estimate | None:
        """From the stored lifetimes, and the further decay that the trains have shown."""
        at_rest = coherence_limit(self.resonance.pair, float(self.phases.gate.gate_ns))
        weight = _HIGHER_WEIGHT if self.resonance.sign > 0 else _LOWER_WEIGHT
        slow = Estimate(self.wander_rad2 / 5, self.wander_rad2 / 50)
        further = _times(weight, self.dephased), _times(SWAP_WEIGHT, self.lost), slow
        return at_rest and total(at_rest, *further)

    @property
    def allowed(self) -> float:
        return self._allowed(_LIMIT_SIGMAS)

    @property
    def may_be_allowed(self) -> float:
        """With a limit that is better known."""
        return self._allowed(_LIMIT_SIGMAS / 2)

    @property
    def parts(self) -> dict[str, Estimate]:
        """Of the excess, by the status that blames each."""
        if not self.transfers:
            return {"PHASE_DRIFT": self.phases.error}
        leak, other_leak, swap, elsewhere = self.transfers.errors
        return {
            "PHASE_DRIFT": self.phases.error,
            "LEAKAGE": leak,
            "SWAP": total(other_leak, swap),
            "DEFECT": elsewhere,
        }

    @property
    def excess(self) -> Estimate:
        return total(*self.parts.values())

    @property
    def leakage(self) -> Estimate:
        """As a mean over the four states, of which only 11 leaks."""
        coherent = self.transfers.errors[:2] if self.transfers else ()
        return total(*coherent, _times(LEAK_WEIGHT * _LEFT_BY_DEPHASING, self.dephased))

    def _allowed(self, sigmas: float) -> float:
        least = self.limit.value - sigmas * self.limit.error if self.limit else 0.0
        return float(allowed_excess(self.resonance.pair, least))


def total(*parts: Estimate) -> Estimate:
    return Estimate(sum(each.value for each in parts), math.hypot(*(each.error for each in parts)))


def _positive(estimates: Iterable[Estimate]) -> Estimate:
    value, error = pooled(found) if (found := list(estimates)) else (0.0, 0.0)
    return Estimate(max(value, 0.0), error)


def _times(factor: float, estimate: Estimate) -> Estimate:
    return Estimate(factor * estimate.value, factor * estimate.error)
