"""The lines that a cross-resonance tone may hit, and the error that each is expected to add."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qubitune.tasks.routines.cross_resonance.direction import (
    USUAL_ANHARMONICITY_GHZ,
    USUAL_CROSSTALK,
    USUAL_EXCHANGE_GHZ,
    USUAL_WARMTH,
    Direction,
)
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex, flat_top
from qubitune.tasks.routines.cross_resonance.transmons import tone_errors

# A transmon's lines, and how many anharmonicities each lies from its frequency.
_LINES = {"0-1": 0.0, "two-photon 0-2": 0.5, "1-2": 1.0}
# Further from the tone, a spectator follows any ramp there and back.
_REACH_GHZ = 0.15

# What is unknown of a spectator, as evenly spread cases: the share of the drive that reaches it,
# its coupling beside the pair's, and a shift of the pulse's length.
_CASES = (np.arange(0.5, 12)[:, None] * [1 / 12, 0.618, 0.414, 0.732]) % 1
_CROSSTALK = math.sqrt(3) * USUAL_CROSSTALK * _CASES[:, 0] * np.exp(2j * np.pi * _CASES[:, 1])
_COUPLING, _STRETCH = 0.6 + _CASES[:, 2], 2 * _CASES[:, 3] - 1


class Hazard(NamedTuple):
    errors: Array
    """For each drive."""
    lines: str
    """Which two lines, and how far apart, as a clause."""


def own_hazard(direction: Direction, rabi_ghz: Array, ramp_ns: Array) -> Hazard:
    """Of the pair's own lines. The drives are a row for each rate, a column for each ramp."""
    errors = tone_errors(direction.transmons, rabi_ghz, ramp_ns) + direction.echo_errors.others
    return Hazard(errors, nearest_lines(direction, driven=True)[0])


def nearest_lines(direction: Direction, driven: bool) -> tuple[str, float]:
    """Of the pair, as a clause, and how far apart they are. Some act only under the tone."""
    control, target = direction.control, direction.target
    close = [("0-1", "0-1"), ("1-2", "0-1"), ("0-1", "1-2")] + driven * [("two-photon 0-2", "0-1")]
    gaps_ghz = {
        (f"Q{control}'s {line} line", f"Q{target}'s {other} line"): (
            _line_ghz(direction, control, line) - _line_ghz(direction, target, other)
        )
        for line, other in close
    }
    if driven:
        both = "the three-photon line that lifts both qubits to level 2", f"Q{target}'s 0-1 line"
        gaps_ghz[both] = sum(direction.transmons[:3]) / 3
    (one, other), gap_ghz = min(gaps_ghz.items(), key=lambda each: abs(each[1]))
    return _apart(one, gap_ghz, other), abs(gap_ghz)


def spectator_hazards(
    direction: Direction, rabi_ghz: Array, ramp_ns: Array, length_ns: Array, length_error: float
) -> Iterator[Hazard]:
    """A spectator that the tone leaves in different states for the control's 0 and 1 dephases the
    control. `length_ns` is each rate's half, less one ramp, and is known to `length_error`."""
    carrier_ghz = direction.frequency_ghz(direction.target)
    # Axes: rate, ramp, case, the control's state, and the pulse's slice.
    drive_ghz = np.outer(rabi_ghz, _CROSSTALK)[..., None]
    # A weak pair says nothing of how its control's other couplings came out.
    exchange_ghz = max(direction.exchange_ghz, USUAL_EXCHANGE_GHZ)
    passed_on_ghz = direction.passed_on_ghz(rabi_ghz) * exchange_ghz / direction.exchange_ghz
    drive_ghz = drive_ghz + passed_on_ghz[:, None] * _COUPLING[:, None]
    drive_ghz, ramps_ns = drive_ghz[:, None, ..., None], ramp_ns[:, None, None, None]
    lengths_ns = np.outer(length_ns, 1 + length_error * _STRETCH)[:, None, :, None, None]
    durations_ns = ramps_ns + np.maximum(lengths_ns, ramps_ns)

    def dephasing(drive: Complex, detuning_ghz: Array, photons: int) -> Array:
        pulse = flat_top(lambda e, _: (drive * e**photons, detuning_ghz), durations_ns, ramps_ns)
        overlap = np.abs((pulse[..., 0, :, 0].conj() * pulse[..., 1, :, 0]).sum(axis=-1))
        return np.asarray(0.8 * (1 - overlap).mean(axis=-1))

    for qubit, values in direction.spectators.items():
        if (frequency_ghz := values.get("qubit_frequency")) is None:
            continue
        anharmonicity_ghz = values.get("anharmonicity", USUAL_ANHARMONICITY_GHZ)
        zz_ghz = direction.zz_with(frequency_ghz, anharmonicity_ghz, exchange_ghz)
        shifts_ghz = zz_ghz * np.outer(_COUPLING**2, [0, 1])[..., None]
        strengths = (
            (drive_ghz, 1, 1.0),
            (math.sqrt(2) * drive_ghz**2 / anharmonicity_ghz, 2, 1.0),
            (math.sqrt(2) * drive_ghz, 1, USUAL_WARMTH),
        )
        for (line, place), (drive, photons, share) in zip(_LINES.items(), strengths, strict=True):
            gap_ghz = frequency_ghz + place * anharmonicity_ghz - carrier_ghz
            if abs(gap_ghz) * photons**2 < _REACH_GHZ * math.sqrt(share):
                errors = share * dephasing(drive, photons * (gap_ghz + shifts_ghz), photons)
                own = f"the {line} line of Q{direction.control}'s neighbour Q{qubit}"
                yield Hazard(errors, _apart(own, gap_ghz, f"Q{direction.target}'s 0-1 line"))


def _line_ghz(direction: Direction, qubit: str, line: str) -> float:
    return direction.frequency_ghz(qubit) + _LINES[line] * direction.anharmonicity_ghz(qubit)


def _apart(one: str, gap_ghz: float, other: str) -> str:
    return f"{one} lies {abs(gap_ghz) * 1e3:.1f} MHz {'above' if gap_ghz > 0 else 'below'} {other}"
