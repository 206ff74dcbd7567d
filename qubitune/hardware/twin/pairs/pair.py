"""Two coupled transmons, in the basis of their dressed states."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qubitune.hardware.twin.pairs.spectrum import bare_frequencies_ghz
from qubitune.hardware.twin.pairs.superoperators import LEVELS, Operator
from qubitune.hardware.twin.transmon import TWO_PI, Array, Transmon


def _on_each(operator: Array) -> Array:
    return np.array([np.kron(operator, np.eye(3)), np.kron(np.eye(3), operator)])


RAISE = _on_each(np.diag([1, math.sqrt(2)], -1))
NUMBER = RAISE @ RAISE.mT
_WARM = _on_each(np.diag([1.0, 0.0], -1))
_ONE_QUANTUM = [3, 1]


@dataclass(frozen=True)
class Pair:
    transmons: tuple[Transmon, Transmon]
    exchange_ghz: float
    crosstalk: tuple[complex, complex] = (0j, 0j)
    """The share of each qubit's drive that reaches the other."""
    spectators: tuple[tuple["Pair", ...], tuple["Pair", ...]] = ((), ())
    """For each qubit, the pairs that it forms with its other neighbours, in which it is first."""

    @cached_property
    def frequencies_ghz(self) -> Array:
        return np.array([transmon.frequency_ghz for transmon in self.transmons])

    def nearest(self, carrier_ghz: float) -> int:
        return int(np.argmin(np.abs(self.frequencies_ghz - carrier_ghz)))

    @cached_property
    def _dressed(self) -> tuple[Array, Array]:
        """Each state's energy beyond that of its quanta taken alone, and the states as columns."""
        bare_ghz = np.array(bare_frequencies_ghz(*self.transmons, self.exchange_ghz))
        anharmonicities_ghz = np.array([transmon.anharmonicity_ghz for transmon in self.transmons])
        uncoupled_ghz = bare_ghz @ LEVELS + anharmonicities_ghz @ (LEVELS == 2)
        hop_ghz = self.exchange_ghz * RAISE[0] @ RAISE[1].T
        energies_ghz, states = np.linalg.eigh(np.diag(uncoupled_ghz) + hop_ghz + hop_ghz.T)
        # Coupled levels repel, so they keep their order. Where two were equal, the lines decide.
        places = np.argsort(np.lexsort((self.frequencies_ghz @ LEVELS, uncoupled_ghz)))
        energies_ghz, states = energies_ghz[places], states[:, places]
        states = states * np.copysign(1, np.diag(states))
        return energies_ghz - energies_ghz[_ONE_QUANTUM] @ LEVELS, states

    def idle(self, frames_ghz: Array) -> Operator:
        """The Hamiltonian, with each qubit in a frame that turns at that frequency."""
        energies_ghz = self._dressed[0] + (self.frequencies_ghz - frames_ghz) @ LEVELS
        return np.diag(TWO_PI * energies_ghz).astype(complex)

    @cached_property
    def drives(self) -> Operator:
        """What a unit amplitude on each line adds to the Hamiltonian, less its conjugate.

        A qubit's Rabi rate and phase are those that are measured, with its neighbour in place.
        """
        states, (onto_second, onto_first) = self._dressed[1], self.crosstalk
        bare = np.array([RAISE[0] + onto_second * RAISE[1], RAISE[1] + onto_first * RAISE[0]])
        dressed = states.T @ bare @ states
        rates = [math.pi * transmon.rabi_ghz_per_amplitude for transmon in self.transmons]
        return np.asarray(dressed * (rates / dressed[[0, 1], _ONE_QUANTUM, 0])[:, None, None])

    @cached_property
    def jumps(self) -> Operator:
        """Relaxation, heating and dephasing, of the dressed qubits since theirs are measured."""
        jumps = []
        for at, transmon in enumerate(self.transmons):
            down, up, _ = np.sqrt(transmon.thermal_state / transmon.t1_ns)
            dephasing = math.sqrt(2 * transmon.dephasing_per_ns)
            jumps += [down * RAISE[at].T, up * _WARM[at], dephasing * NUMBER[at]]
        return np.array(jumps, dtype=complex)
