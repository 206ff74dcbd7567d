"""What the gate adds to its coherence limit, and that limit, from all rounds so far."""

from dataclasses import dataclass

from qubitune.tasks.coupling.check_cz.transfers import Transfers
from qubitune.tasks.routines.cz.decay import Decay, dephased_in, faded_by, pulsed_limit
from qubitune.tasks.routines.cz.model import LEAK_WEIGHT
from qubitune.tasks.routines.cz.phases import GatePhases
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.pairs.coherence_limit import allowed_excess
from qubitune.tasks.routines.pairs.rounds import scaled, total
from qubitune.tasks.task import Estimate

# Of the coherence that the pulsed qubit loses, what stays in level 2 since the swing was dephased.
_LEFT_BY_DEPHASING = 1 / 4
# The limit may be this many sigmas lower than it seems, which must not excuse the gate.
_LIMIT_SIGMAS = 3.0


@dataclass
class CZErrorBudget:
    resonance: Resonance
    decays: list[Decay]
    phases: GatePhases
    transfers: Transfers | None = None

    @property
    def wander_rad2(self) -> float:
        return self.phases.wander_rad2(faded_by(self.decays))

    @property
    def limit(self) -> Estimate | None:
        """With the slow flux noise that an echo undoes, and that lobes of one sign do not."""
        limit = pulsed_limit(self.resonance, self.phases.gate, self.decays)
        return limit and limit._replace(value=limit.value + self.wander_rad2 / 5)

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
        return total(*coherent, scaled(LEAK_WEIGHT * _LEFT_BY_DEPHASING, dephased_in(self.decays)))

    def _allowed(self, sigmas: float) -> float:
        least = self.limit.value - sigmas * self.limit.error if self.limit else 0.0
        return float(allowed_excess(self.resonance.pair, least))
