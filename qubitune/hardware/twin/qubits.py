"""Draws each qubit's true values from the seed, and applies the faults to them."""

import cmath
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from qubitune.hardware.twin.faults import (
    DETUNING_KINDS,
    TRAITS,
    CouplingFault,
    CouplingKind,
    Fault,
    Kind,
    readout_lines,
    stream,
)
from qubitune.hardware.twin.flux.squid import Defect
from qubitune.hardware.twin.flux.wiring import Wiring
from qubitune.hardware.twin.pairs.spectrum import static_zz_ghz
from qubitune.hardware.twin.readout import Line, Readout, Resonator
from qubitune.hardware.twin.savable import has_cz, is_savable
from qubitune.hardware.twin.transmon import Neighbour, Transmon
from qubitune.model.chip import Chip, coupling_id, qubits_of
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from qubitune.model.wiring import by_box, mates_by_tie

TARGET_RABI_GHZ = TARGET_RABI_RATE_MHZ * 1e-3


def _wander_rad_per_ns(t2_star_ns: float, t2_echo_ns: float) -> float:
    return math.sqrt(2 * max(1 - t2_star_ns / t2_echo_ns, 0.0)) / t2_star_ns


@dataclass(frozen=True)
class Fabrication:
    """One seed's chip. Nothing is drawn until it is asked for."""

    chip: Chip
    seed: int
    faults: Mapping[str, Fault]
    coupling_faults: Mapping[str, CouplingFault] = field(default_factory=dict, kw_only=True)
    moves: tuple[Fault, ...] = field(default=(), kw_only=True)
    """The faults that have moved it since its first values were stored."""
    zero_biases: bool = field(default=False, kw_only=True)

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.chip, self.seed)

    @cached_property
    def stale_fluxes(self) -> dict[str, float]:
        """Each tunable qubit's, when its first values were stored."""
        fluxes = {}
        for qubit in self.wiring.qubits:
            rng = stream(self.seed, "stale flux", qubit)
            fluxes[qubit] = self.flux_for(qubit, rng.choice([-1, 1]) * rng.uniform(1e-4, 0.002))
        return fluxes

    @cached_property
    def stale_biases(self) -> dict[str, float]:
        """The first stored ones. A line that a job does not state stays there."""
        if self.zero_biases or not self.wiring.qubits:
            return dict.fromkeys(self.wiring.qubits, 0.0)
        jumped = {
            qubit: self.flux_for(qubit, fault.strength)
            for qubit, fault in self.faults.items()
            if fault.kind is Kind.FLUX_JUMP
        }
        return self.wiring.biases_for(self.stale_fluxes | jumped)

    @cached_property
    def moved_fluxes(self) -> dict[str, float]:
        moved = dict.fromkeys(self.wiring.qubits, 0.0)
        for move in self.moves:
            if move.kind is Kind.FLUX_JUMP:
                moved[move.targets[0]] += self.flux_for(move.targets[0], move.strength)
        return moved

    def flux_for(self, qubit: str, below_ghz: float) -> float:
        """What takes it that far below its sweet spot, on the side that the sign gives."""
        squid = self.healthy_transmon(qubit).squid
        return math.copysign(squid.flux_for(abs(below_ghz)), below_ghz) if squid else 0.0

    @cached_property
    def lines(self) -> dict[str, list[str]]:
        return readout_lines(self.chip)

    @cached_property
    def _boxes(self) -> dict[str, list[str]]:
        return by_box(self.chip)

    @cached_property
    def neighbours(self) -> Callable[[str], list[str]]:
        return cache(self.chip.neighbours)

    @cached_property
    def _exchanges_ghz(self) -> Callable[[str], float]:
        return cache(self.exchange_ghz)

    def mates(self, target: str) -> list[str]:
        """In the order in which the survey's margins are drawn."""
        return mates_by_tie(self.chip, target, self.lines, self._boxes)

    def strength(self, target: str, *kinds: Kind) -> float | None:
        """Of the qubit's fault, if that is one of `kinds`."""
        fault = self.faults.get(target)
        return fault.strength if fault and fault.kind in kinds else None

    def moved_ghz(self, target: str, *kinds: Kind) -> float:
        return sum(m.strength for m in self.moves if m.kind in kinds and target in m.targets)

    def healthy_transmon(self, target: str) -> Transmon:
        rng, design = stream(self.seed, "transmon", target), self.chip.design_of(target)
        drive = float(np.clip(rng.lognormal(0, 0.3), 0.5, 2))
        t1_ns = math.exp(rng.uniform(math.log(15e3), math.log(120e3)))
        t2_echo_ns = rng.uniform(0.4, 1.6) * t1_ns
        t2_star_ns = rng.uniform(0.3, 0.9) * t2_echo_ns
        is_tunable = self.chip.is_tunable(target)
        spread = (10 / 11, 12 / 11) if is_tunable else (0.8, 1.2)
        made = Transmon(
            frequency_ghz=rng.normal(design["qubit_frequency"], 0.06),
            anharmonicity_ghz=design["anharmonicity"] * rng.uniform(*spread),
            rabi_ghz_per_amplitude=drive * TARGET_RABI_GHZ / design["control_amplitude"],
            t1_ns=t1_ns,
            dephasing_per_ns=1 / t2_echo_ns - 0.5 / t1_ns,
            wander_rad_per_ns=_wander_rad_per_ns(t2_star_ns, t2_echo_ns),
            thermal_population=stream(self.seed, "thermal", target).uniform(0, 0.06),
            compression=stream(self.seed, "compression", target).uniform(0, 0.3),
        )
        return replace(made, squid=self.wiring.squid(target, made)) if is_tunable else made

    def transmon(self, target: str) -> Transmon:
        """Among its idle neighbours, with every tunable qubit at its sweet spot."""
        return self.among(target, self.lone_transmon)

    def among(self, target: str, alone: Callable[[str], Transmon]) -> Transmon:
        lone, neighbours = alone(target), []
        for qubit in self.neighbours(target):
            other, exchange_ghz = alone(qubit), self._exchanges_ghz(coupling_id(target, qubit))
            zz_ghz = static_zz_ghz(lone, other, exchange_ghz)
            neighbours.append(
                Neighbour(
                    qubit, other.frequency_ghz, exchange_ghz, zz_ghz, other.thermal_population
                )
            )
        return replace(lone, neighbours=tuple(neighbours))

    def lone_transmon(self, target: str) -> Transmon:
        made = replace(self._with_own_fault(target), **self._from_couplings.get(target, {}))
        moved_ghz = self.moved_ghz(target, *DETUNING_KINDS)
        top_ghz = made.frequency_ghz + moved_ghz
        squid = made.squid and replace(
            made.squid, top_ghz=top_ghz, defects=self._defects(target, made)
        )
        return replace(made, frequency_ghz=top_ghz, squid=squid)

    def _defects(self, target: str, made: Transmon) -> tuple[Defect, ...]:
        faults = self.coupling_faults.items()
        found = {c: each.defects_ghz[target] for c, each in faults if target in each.defects_ghz}
        if depth_ghz := self.strength(target, Kind.ARC_DEFECT):
            found[target] = made.frequency_ghz - depth_ghz
        return tuple(self.wiring.defect(at_ghz, label) for label, at_ghz in found.items())

    @cached_property
    def _from_couplings(self) -> dict[str, dict[str, Any]]:
        """What the couplings' faults change in each transmon."""
        changes = defaultdict[str, dict[str, Any]](dict)
        for fault in self.coupling_faults.values():
            for qubit, frequency_ghz in fault.frequencies_ghz.items():
                changes[qubit]["frequency_ghz"] = frequency_ghz
                if fault.notched and fault.notched != qubit:
                    changes[fault.notched] |= {
                        "notch_ghz": frequency_ghz,
                        "notch_gain": fault.strength,
                    }
        return changes

    def _with_own_fault(self, target: str) -> Transmon:
        healthy = self.healthy_transmon(target)
        if not (fault := self.faults.get(target)):
            return healthy
        rng = stream(self.seed, "fault", target)
        design_ghz = self.chip.design_of(target)["qubit_frequency"]
        match fault.kind:
            case Kind.OFF_DESIGN:
                return replace(healthy, frequency_ghz=design_ghz + fault.strength)
            case Kind.TWO_PHOTON_LINE:
                # The two-photon line then lies where the qubit is expected.
                line_ghz = rng.normal(design_ghz, 0.02)
                return replace(healthy, frequency_ghz=line_ghz - healthy.anharmonicity_ghz / 2)
            case Kind.WEAK_DRIVE | Kind.STRONG_DRIVE:
                drive = healthy.rabi_ghz_per_amplitude * fault.strength
                return replace(healthy, rabi_ghz_per_amplitude=drive)
            case Kind.DEAD:
                return replace(healthy, rabi_ghz_per_amplitude=0.0)
            case Kind.SPURIOUS_LINE:
                line_ghz = healthy.frequency_ghz + fault.strength
                return replace(healthy, spurious_ghz=line_ghz, spurious_strength=rng.uniform(1, 4))
            case Kind.SHORT_T1 | Kind.LONG_T1:
                faster = healthy.t1_ns / fault.strength
                return replace(
                    healthy,
                    t1_ns=fault.strength,
                    dephasing_per_ns=healthy.dephasing_per_ns * faster,
                    wander_rad_per_ns=healthy.wander_rad_per_ns * faster,
                )
            case Kind.SHORT_T2_STAR:
                wander = _wander_rad_per_ns(fault.strength, healthy.t2_echo_ns)
                return replace(healthy, wander_rad_per_ns=wander)
            case Kind.CHARGE_PARITY:
                return replace(healthy, defect_splitting_ghz=2 * fault.strength)
            case Kind.DEFECT:
                occupation = rng.uniform(0.3, 0.7)
                return replace(
                    healthy, defect_splitting_ghz=fault.strength, defect_occupation=occupation
                )
        return healthy

    def exchange_ghz(self, coupling: str) -> float:
        match self.coupling_faults.get(coupling):
            case CouplingFault(CouplingKind.MISSING_COUPLING):
                return 0.0
            case CouplingFault(CouplingKind.WEAK_COUPLING, strength):
                return strength
        return float(stream(self.seed, "exchange", coupling).uniform(0.007, 0.014))

    def crosstalk(self, driver: str, victim: str) -> complex:
        """The share of the driver's Rabi rate that reaches one of its mates, with its phase."""
        rng = stream(self.seed, "crosstalk", driver, victim)
        share = rng.uniform(0, 0.1 if victim in self.neighbours(driver) else 0.03)
        fault = self.coupling_faults.get(coupling_id(driver, victim))
        if fault and fault.kind is CouplingKind.STRONG_CROSSTALK:
            share = fault.strength
        return cmath.rect(share, rng.uniform(0, 2 * math.pi))

    def coupling_fault(self, coupling: str) -> tuple[str | None, bool]:
        """Its kind of fault, if it was given one, and whether a gate can be had."""
        qubits, fault = qubits_of(coupling), self.coupling_faults.get(coupling)
        has_gate = any(
            (has_cz if self.chip.is_tunable(coupling) else is_savable)(
                self.transmon(control).without(target),
                self.transmon(target),
                self.exchange_ghz(coupling),
            )
            for control, target in (qubits, qubits[::-1])
            if self.chip.may_control(control, target)
        )
        are_recoverable = all(
            TRAITS[self.faults[q].kind].recoverable for q in qubits if q in self.faults
        )
        return (str(fault.kind) if fault else None), has_gate and are_recoverable

    def _healthy_resonator(self, target: str) -> Resonator:
        rng, design = stream(self.seed, "resonator", target), self.chip.design_of(target)
        linewidth_ghz = rng.uniform(0.003, 0.007)
        linewidth_ghz = self.strength(target, Kind.NARROW_RESONATOR) or linewidth_ghz
        shift_ghz, second_level = -linewidth_ghz * rng.uniform(0.5, 1.2), rng.uniform(1.6, 1.9)
        if stronger := self.strength(target, Kind.TWO_PHOTON_LINE):
            shift_ghz, second_level = -0.3 * linewidth_ghz, stronger
        headroom = float(np.clip(rng.lognormal(0, 0.25), 0.5, 2))
        moved_ghz = self.moved_ghz(target, Kind.MOVED_RESONATOR)
        return Resonator(
            frequency_ghz=rng.normal(design["readout_frequency"], 0.015) + moved_ghz,
            linewidth_ghz=linewidth_ghz,
            depth=rng.uniform(0.6, 0.9),
            lamb_shift_ghz=-shift_ghz * rng.uniform(1.5, 2.5),
            level_shifts_ghz=(0.0, shift_ghz, second_level * shift_ghz),
            critical_amplitude=design["readout_amplitude"] * headroom,
        )

    def resonator(self, target: str) -> Resonator:
        healthy = self._healthy_resonator(target)
        if not (fault := self.faults.get(target)):
            return healthy
        if fault.kind is Kind.PEAK_RESONATOR:
            return replace(healthy, depth=1 - fault.strength)
        if fault.kind is Kind.SWAPPED_RESONATORS:
            partner = self._healthy_resonator(next(q for q in fault.targets if q != target))
            return replace(healthy, frequency_ghz=partner.frequency_ghz)
        if fault.kind is Kind.OVERLAPPING_RESONATORS:
            middle_ghz = sum(self._healthy_resonator(q).frequency_ghz for q in fault.targets) / 2
            side = fault.targets.index(target) - 0.5
            return replace(healthy, frequency_ghz=middle_ghz + side * fault.strength)
        return healthy

    def _line(self, mux: str) -> Line:
        rng, cables = stream(self.seed, "line", mux), stream(self.seed, "cables", mux)
        return Line(
            gain=cmath.rect(10 ** rng.uniform(-1, 1), rng.uniform(0, 2 * math.pi)),
            delay_ns=cables.uniform(30, 150),
            echo=cmath.rect(cables.uniform(0, 0.2), cables.uniform(0, 2 * math.pi)),
            echo_delay_ns=cables.uniform(5, 25),  # There and back along 0.5 to 2.5 m.
            drift_rad_per_job=math.radians(cables.uniform(-2, 2)),
        )

    def amplifier_compression(self, mux: str) -> float:
        """The gain lost to a squared amplitude. It loses 1 dB at 12 to 25 dB over a tone."""
        headroom_db = stream(self.seed, "amplifier", mux).uniform(12, 25)
        amplitude = self.chip.design_of(self.lines[mux][0])["readout_amplitude"]
        return float((10 ** (1 / 20) - 1) / (amplitude**2 * 10 ** (headroom_db / 10)))

    def readout(self, target: str) -> Readout:
        mux, transmon = self.chip.qubits[target].mux, self.lone_transmon(target)
        line, warm = self._line(mux), transmon.thermal_population
        alone = Readout(self.resonator(target), (), self.healthy_transmon(target).t1_ns, line, 1.0)
        cold_fidelity = stream(self.seed, "fidelity", target).uniform(0.902, 0.986)
        if fidelity := self.strength(target, Kind.NO_PARAMETRIC_AMPLIFIER):
            cold_fidelity = (fidelity - warm) / (1 - 2 * warm)
        resonators = {q: self.resonator_as_seen(q) for q in self.lines[mux]}
        return Readout(
            resonator=resonators.pop(target),
            others=tuple(resonators.values()),
            t1_ns=transmon.t1_ns,
            line=replace(line, gain=0j) if self.strength(target, Kind.DEAD_READOUT_LINE) else line,
            noise=alone.noise_for(min(cold_fidelity, 0.986)),
            thermal_population=warm,
        )

    def resonator_as_seen(self, target: str) -> Resonator:
        resonator = self.resonator(target)
        if not self.strength(target, Kind.DEAD):
            return resonator
        bare_ghz = resonator.frequency_ghz - resonator.lamb_shift_ghz
        return replace(
            resonator, frequency_ghz=bare_ghz, lamb_shift_ghz=0.0, level_shifts_ghz=(0.0, 0.0, 0.0)
        )
