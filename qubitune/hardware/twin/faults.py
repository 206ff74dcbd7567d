"""The kinds of fault, and how those of qubits are dealt out."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

from qubitune.model.chip import Chip, target_order


class Kind(StrEnum):
    DETUNED = "detuned"
    OFF_DESIGN = "off_design"
    RAMSEY_ALIAS = "ramsey_alias"
    FREQUENCY_JUMP = "frequency_jump"
    WEAK_DRIVE = "weak_drive"
    STRONG_DRIVE = "strong_drive"
    SWAPPED_RESONATORS = "swapped_resonators"
    TWO_PHOTON_LINE = "two_photon_line"
    SPURIOUS_LINE = "spurious_line"
    SHORT_T1 = "short_t1"
    LONG_T1 = "long_t1"
    SHORT_T2_STAR = "short_t2_star"
    CHARGE_PARITY = "charge_parity"
    T1_SCATTER = "t1_scatter"
    FREQUENCY_SCATTER = "frequency_scatter"
    NOISE_BURST = "noise_burst"
    INSTRUMENT_ERROR = "instrument_error"
    NO_PARAMETRIC_AMPLIFIER = "no_parametric_amplifier"
    NARROW_RESONATOR = "narrow_resonator"
    PEAK_RESONATOR = "peak_resonator"
    MOVED_RESONATOR = "moved_resonator"
    DEAD = "dead"
    DEAD_READOUT_LINE = "dead_readout_line"
    DEFECT = "defect"
    OVERLAPPING_RESONATORS = "overlapping_resonators"
    ARC_DEFECT = "arc_defect"
    FLUX_JUMP = "flux_jump"


DETUNING_KINDS = (Kind.DETUNED, Kind.RAMSEY_ALIAS)
MOVING_KINDS = (*DETUNING_KINDS, Kind.MOVED_RESONATOR, Kind.FLUX_JUMP)
"""These part a frequency from its stored value. They spoil the first values of a fresh twin, and
move a twin that has values already."""


class CouplingKind(StrEnum):
    COLLISION_01 = "collision_01"
    COLLISION_12 = "collision_12"
    COLLISION_TWO_PHOTON = "collision_two_photon"
    SPECTATOR_COLLISION = "spectator_collision"
    WEAK_COUPLING = "weak_coupling"
    MISSING_COUPLING = "missing_coupling"
    STRONG_CROSSTALK = "strong_crosstalk"
    REVERSED_ONLY = "reversed_only"
    CZ_DEFECT = "cz_defect"


class Traits(NamedTuple):
    recoverable: bool | None
    """None for a coupling, where it follows from the physics."""
    unit: Literal["GHz", "J", "ns", "x", "jobs", "%", "share"] | None = None
    """Of its strength, if it has one."""
    seeded: tuple[float, float] = (1.0, 1.0)
    """Seeded strengths are spread evenly in the logarithm over this range."""
    signed: bool = False
    reach: Literal["qubit", "pair", "line"] = "qubit"
    only: Literal["tunable", "fixed"] | None = None

    def suits(self, is_tunable: bool) -> bool:
        return self.only in (None, "tunable" if is_tunable else "fixed")


TRAITS: dict[Kind | CouplingKind, Traits] = {
    Kind.DETUNED: Traits(True, "GHz", (0.008, 0.07), signed=True),
    Kind.OFF_DESIGN: Traits(True, "GHz", (0.25, 0.6), signed=True),
    Kind.RAMSEY_ALIAS: Traits(True, "GHz", (0.004, 0.011), signed=True),
    Kind.FREQUENCY_JUMP: Traits(True, "GHz", (0.0002, 0.005), signed=True),
    Kind.WEAK_DRIVE: Traits(True, "x", (0.33, 0.6)),
    Kind.STRONG_DRIVE: Traits(True, "x", (1.7, 4.0)),
    Kind.SWAPPED_RESONATORS: Traits(True, reach="pair"),
    Kind.TWO_PHOTON_LINE: Traits(True, "x", (3.0, 6.0)),
    Kind.SPURIOUS_LINE: Traits(True, "GHz", (0.04, 0.25), signed=True),
    Kind.SHORT_T1: Traits(True, "ns", (3e3, 8e3)),
    Kind.LONG_T1: Traits(True, "ns", (200e3, 500e3)),
    Kind.SHORT_T2_STAR: Traits(True, "ns", (1e3, 3e3)),
    Kind.CHARGE_PARITY: Traits(True, "GHz", (3e-6, 25e-6)),
    Kind.T1_SCATTER: Traits(True, "share", (0.2, 0.2)),
    Kind.FREQUENCY_SCATTER: Traits(True, "GHz", (30e-6, 30e-6)),
    Kind.NOISE_BURST: Traits(True, "x", (3.0, 30.0)),
    Kind.INSTRUMENT_ERROR: Traits(True, "jobs", (1.0, 2.4)),
    Kind.NO_PARAMETRIC_AMPLIFIER: Traits(True, "%", (0.7, 0.8)),
    Kind.NARROW_RESONATOR: Traits(True, "GHz", (0.0005, 0.0015)),
    Kind.PEAK_RESONATOR: Traits(True, "x", (1.6, 10.0)),
    Kind.MOVED_RESONATOR: Traits(True, "GHz", (0.001, 0.004), signed=True),
    Kind.DEAD: Traits(False),
    Kind.DEAD_READOUT_LINE: Traits(False, reach="line"),
    Kind.DEFECT: Traits(False, "GHz", (1e-5, 0.003)),
    Kind.OVERLAPPING_RESONATORS: Traits(False, "GHz", (0.0003, 0.004), reach="pair"),
    Kind.ARC_DEFECT: Traits(True, "GHz", (0.1, 0.8), only="tunable"),
    Kind.FLUX_JUMP: Traits(True, "GHz", (0.003, 0.05), signed=True, only="tunable"),
    # A lab parks a tunable qubit away from a collision, and a CZ has no cross-resonance tone.
    CouplingKind.COLLISION_01: Traits(None, "GHz", (0.001, 0.01), signed=True, only="fixed"),
    CouplingKind.COLLISION_12: Traits(None, "GHz", (0.001, 0.01), signed=True, only="fixed"),
    CouplingKind.COLLISION_TWO_PHOTON: Traits(
        None, "GHz", (0.0005, 0.005), signed=True, only="fixed"
    ),
    CouplingKind.SPECTATOR_COLLISION: Traits(
        None, "GHz", (0.0001, 0.001), signed=True, only="fixed"
    ),
    CouplingKind.WEAK_COUPLING: Traits(None, "J", (0.0005, 0.002)),
    CouplingKind.MISSING_COUPLING: Traits(None),
    CouplingKind.STRONG_CROSSTALK: Traits(None, "share", (0.2, 0.5)),
    CouplingKind.REVERSED_ONLY: Traits(None, "share", (0.001, 0.01), only="fixed"),
    CouplingKind.CZ_DEFECT: Traits(None, "GHz", (0.005, 0.06), signed=True, only="tunable"),
}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    strength: float
    targets: tuple[str, ...]
    """Every qubit that it affects."""


@dataclass(frozen=True)
class CouplingFault:
    kind: CouplingKind
    strength: float
    frequencies_ghz: Mapping[str, float] = field(default_factory=dict)
    """Where it needs qubits to be, whether or not it has moved them there."""
    notched: str | None = None
    """The qubit whose drive line blocks the other's frequency."""
    defects_ghz: Mapping[str, float] = field(default_factory=dict)
    """By the qubit that meets it."""


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    """Random numbers that depend on nothing but the seed and the labels."""
    return np.random.default_rng([seed, *(zlib.crc32(str(label).encode()) for label in labels)])


def readout_lines(chip: Chip) -> dict[str, list[str]]:
    """Each MUX's qubits, in the designed order of their resonators."""
    lines: dict[str, list[str]] = {}
    for target in sorted(
        chip.qubits, key=lambda q: (chip.design_of(q).get("readout_frequency", 0), q)
    ):
        lines.setdefault(chip.qubits[target].mux, []).append(target)
    return lines


def affected(kind: Kind, target: str, line: list[str]) -> tuple[str, ...]:
    """The qubits that a fault placed on `target` affects; none if the line is too short."""
    reach = TRAITS[kind].reach
    if reach == "qubit":
        return (target,)
    if reach == "line":
        return tuple(line)
    start = min(line.index(target) // 2 * 2, len(line) - 2)
    return tuple(line[start : start + 2]) if start >= 0 else ()


def seeded_strength(kind: Kind | CouplingKind, seed: int, target: str) -> float:
    rng, traits = stream(seed, "strength", target), TRAITS[kind]
    size = math.exp(rng.uniform(*np.log(traits.seeded)))
    if traits.unit == "jobs":
        return round(size)
    return -size if traits.signed and rng.random() < 0.5 else size


def deal(chip: Chip, seed: int, share: float, placed: Mapping[str, Fault]) -> dict[str, Fault]:
    """Adds seeded faults on that share of the qubits, at most one on each."""
    faults, lines, rng = dict(placed), readout_lines(chip), stream(seed, "faults")
    remaining = round(share * len(chip.qubits))
    for target in rng.permutation(sorted(chip.qubits, key=target_order)).tolist():
        if remaining <= 0:
            break
        if target in faults:
            continue
        line = lines[chip.qubits[target].mux]
        fitting = [
            (kind, targets)
            for kind in Kind
            if 0 < len(targets := affected(kind, target, line)) <= remaining
            and TRAITS[kind].suits(chip.is_tunable(target))
            and faults.keys().isdisjoint(targets)
        ]
        # A fault that takes several qubits is rarer, so that each kind takes about as many.
        weights = np.array([1 / len(targets) for _, targets in fitting])
        kind, targets = fitting[rng.choice(len(fitting), p=weights / weights.sum())]
        faults |= dict.fromkeys(targets, Fault(kind, seeded_strength(kind, seed, target), targets))
        remaining -= len(targets)
    return faults
