"""Gives couplings their faults, and moves the qubits that a collision needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from qubitune.hardware.twin.faults import (
    TRAITS,
    CouplingFault,
    CouplingKind,
    Kind,
    seeded_strength,
    stream,
)
from qubitune.hardware.twin.qubits import Fabrication
from qubitune.hardware.twin.savable import shortest_gate_ns
from qubitune.model.chip import qubits_of
from qubitune.model.errors import BadInputError, Problem

# No further from its design than a qubit that a bring-up is meant to find.
_MOST_OFF_DESIGN_GHZ = TRAITS[Kind.OFF_DESIGN].seeded[1]
# Any closer, and the notch would take some of the qubit's own drive.
_LEAST_NOTCH_DISTANCE_GHZ = 0.1
# As for a qubit's own. Any closer to the sweet spot, and a defect spoils the idle qubit.
_LEAST_DEFECT_DEPTH_GHZ = TRAITS[Kind.ARC_DEFECT].seeded[0]
_CANNOT_MOVE = (
    f"only a qubit with no other fault moves, to within {_MOST_OFF_DESIGN_GHZ * 1e3:.0f} MHz of "
    "its design, and that does not bring the lines together"
)


class Placed(NamedTuple):
    kind: CouplingKind
    strength: float
    place: str
    """In the options."""


class _DoesNotFitError(Exception):
    pass


def with_coupling_faults(
    fabrication: Fabrication, share: float, placed: Mapping[str, Placed]
) -> Fabrication:
    """Adds those placed, and seeded ones on that share of the couplings, at most one on each."""
    dealer, problems = _Dealer(fabrication), []
    for coupling, (kind, strength, place) in placed.items():
        try:
            dealer.add(coupling, kind, strength)
        except _DoesNotFitError as why:
            message = f"coupling {coupling} cannot have {kind}: {why}; choose another coupling"
            problems.append(Problem(place, message))
    if problems:
        raise BadInputError(problems)

    rng, couplings = stream(fabrication.seed, "coupling faults"), fabrication.chip.coupling_ids
    free = [coupling for coupling in rng.permutation(couplings).tolist() if coupling not in placed]
    for coupling in free[: round(share * len(couplings))]:
        is_tunable = fabrication.chip.is_tunable(coupling)
        kinds = [kind for kind in CouplingKind if TRAITS[kind].suits(is_tunable)]
        for kind in map(CouplingKind, rng.permutation(kinds)):
            try:
                dealer.add(coupling, kind, seeded_strength(kind, fabrication.seed, coupling))
            except _DoesNotFitError:
                continue
            break
    return replace(fabrication, coupling_faults=dealer.faults)


class _Dealer:
    def __init__(self, fabrication: Fabrication) -> None:
        self.fabrication = fabrication
        self.faults: dict[str, CouplingFault] = {}
        self._drawn = cache(fabrication.lone_transmon)
        self._held_ghz: dict[str, float] = {}
        """Qubits that an earlier fault rests on."""

    def add(self, coupling: str, kind: CouplingKind, strength: float) -> None:
        fault = CouplingFault(kind, strength)
        low, high = sorted(qubits_of(coupling), key=self._frequency_ghz)
        kerr_ghz = self._drawn(high).anharmonicity_ghz
        exchange_ghz = self.fabrication.exchange_ghz(coupling)
        match kind:
            case CouplingKind.COLLISION_01:
                # The strength is the bare detuning, and the lines push each other apart.
                apart_ghz = math.copysign(math.hypot(strength, 2 * exchange_ghz), strength)
                fault = replace(fault, frequencies_ghz=self._moved(high, low, apart_ghz))
            case CouplingKind.COLLISION_12:
                fault = replace(fault, frequencies_ghz=self._moved(high, low, strength - kerr_ghz))
            case CouplingKind.COLLISION_TWO_PHOTON:
                apart_ghz = strength - kerr_ghz / 2
                fault = replace(fault, frequencies_ghz=self._moved(high, low, apart_ghz))
            case CouplingKind.SPECTATOR_COLLISION:
                control, target = self._best_direction(coupling)
                spectator = self._nearest_spectator(control, target)
                moved = self._moved(spectator, target, strength)
                fault = replace(fault, frequencies_ghz=moved | self._in_place(control))
            case CouplingKind.REVERSED_ONLY:
                control, _ = self._best_direction(coupling)
                if any(other.notched == control for other in self.faults.values()):
                    raise _DoesNotFitError(f"the line of qubit {control} already has a notch")
                if self._frequency_ghz(high) - self._frequency_ghz(low) < _LEAST_NOTCH_DISTANCE_GHZ:
                    raise _DoesNotFitError("its qubits are too close for a notch to part them")
                fault = replace(fault, frequencies_ghz=self._in_place(low, high), notched=control)
            case CouplingKind.CZ_DEFECT:
                defect_ghz = self._frequency_ghz(low) - kerr_ghz + strength
                depth_ghz = self._frequency_ghz(high) - defect_ghz
                if not self._drawn(high).squid or depth_ghz < _LEAST_DEFECT_DEPTH_GHZ:
                    raise _DoesNotFitError(f"no flux pulse takes qubit {high} far down to a CZ")
                held = self._in_place(low, high)
                fault = replace(fault, frequencies_ghz=held, defects_ghz={high: defect_ghz})
        self.faults[coupling] = fault
        self._held_ghz |= fault.frequencies_ghz

    def _frequency_ghz(self, qubit: str) -> float:
        return self._held_ghz.get(qubit, self._drawn(qubit).frequency_ghz)

    def _in_place(self, *qubits: str) -> dict[str, float]:
        return {qubit: self._frequency_ghz(qubit) for qubit in qubits}

    def _best_direction(self, coupling: str) -> list[str]:
        """The control and the target of the fastest gate that the chip file allows."""
        chip, qubits = self.fabrication.chip, qubits_of(coupling)
        now = {q: replace(self._drawn(q), frequency_ghz=self._frequency_ghz(q)) for q in qubits}
        exchange_ghz = self.fabrication.exchange_ghz(coupling)
        return min(
            (pair for pair in (qubits, qubits[::-1]) if chip.may_control(*pair)),
            key=lambda pair: shortest_gate_ns(now[pair[0]], now[pair[1]], exchange_ghz),
        )

    def _nearest_spectator(self, control: str, target: str) -> str:
        if not (others := [q for q in self.fabrication.chip.neighbours(control) if q != target]):
            raise _DoesNotFitError(f"its control, qubit {control}, has no other neighbour")
        return min(others, key=lambda q: abs(self._frequency_ghz(q) - self._frequency_ghz(target)))

    def _moved(self, one: str, other: str, above_ghz: float) -> dict[str, float]:
        """Puts `one` that far above `other`. Both move only if neither can do it alone."""
        one_ghz, other_ghz = self._frequency_ghz(one), self._frequency_ghz(other)
        (one_low, one_high), (other_low, other_high) = self._room_ghz(one), self._room_ghz(other)
        # The range of places for `other` that leaves room for `one`.
        low, high = max(other_low, one_low - above_ghz), min(other_high, one_high - above_ghz)
        if low > high:
            raise _DoesNotFitError(_CANNOT_MOVE)
        alone = [
            {one: other_ghz + above_ghz, other: other_ghz},
            {one: one_ghz, other: one_ghz - above_ghz},
        ]
        if fitting := [places for places in alone if low <= places[other] <= high]:
            return fitting[
                stream(self.fabrication.seed, "moved", one, other).integers(len(fitting))
            ]
        return {one: (low + high) / 2 + above_ghz, other: (low + high) / 2}

    def _room_ghz(self, qubit: str) -> tuple[float, float]:
        if qubit in self._held_ghz or qubit in self.fabrication.faults:
            return self._frequency_ghz(qubit), self._frequency_ghz(qubit)
        design_ghz = self.fabrication.chip.design_of(qubit)["qubit_frequency"]
        return design_ghz - _MOST_OFF_DESIGN_GHZ, design_ghz + _MOST_OFF_DESIGN_GHZ
