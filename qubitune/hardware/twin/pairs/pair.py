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
JUMPS = np.stack([RAISE.mT, _WARM, NUMBER], axis=1).reshape(6, 9, 9).astype(complex)
"""Each qubit's relaxation, heating and dephasing."""
_ONE_QUANTUM = [3, 1]


@dataclass(frozen=True)
class Pair:
    transmons: tuple[Transmon, Transmon]
    exchange_ghz: float
    crosstalk: tuple[complex, complex] = (0j, 0j)
    """The share of each qubit's drive that reaches the other."""
    spectators: tuple[tuple["Pair", ...], tuple["Pair", ...]] = ((), ())
    """For each qubit, the pairs that it forms with its other neighbours, in which it is first."""
    flux_crosstalk: tuple[float, float] = (0.0, 0.0)
    """The share of each qubit's flux pulse that reaches the other."""

    @cached_property
    def fluxes(self) -> Array:
        """The quanta that a unit level on each line (column) sends through each qubit (row)."""
        onto_second, onto_first = self.flux_crosstalk
        periods = [[each.squid.period if each.squid else math.inf] for each in self.transmons]
        return np.asarray(np.divide([[1, onto_first], [onto_second, 1]], periods))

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

    @property
    def dressed_states(self) -> Array:
        return self._dressed[1]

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
        """Of the dressed qubits, since theirs are the rates that are measured."""
        return np.asarray(
            JUMPS * np.sqrt(self.jump_amounts(np.ones(1), *np.zeros((2, 2, 1))))[..., None]
        )

    def jump_amounts(self, idle_ns: Array, lifetimes: Array, dephasings: Array) -> Array:
        """Of each of `JUMPS`, over spans that long, in which each qubit decays that much more."""
        amounts = []
        for transmon, relaxed, dephased in zip(self.transmons, lifetimes, dephasings, strict=True):
            down, up, _ = np.outer(transmon.thermal_state, idle_ns / transmon.t1_ns + relaxed)
            amounts += [down, up, 2 * (idle_ns * transmon.dephasing_per_ns + dephased)]
        return np.array(amounts)
