"""The lines that a cross-resonance tone may hit, and the error that each is expected to add."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qubitune.tasks.routines.cross_resonance.direction import USUAL_ANHARMONICITY_GHZ, Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex, flat_top

# A transmon's lines, and how many anharmonicities each lies from its frequency.
_LINES = {"0-1": 0.0, "two-photon 0-2": 0.5, "1-2": 1.0}
# Further from the tone, a spectator follows any ramp there and back.
_REACH_GHZ = 0.15
_USUAL_CROSSTALK, _USUAL_WARMTH = 0.06, 0.03
_RAMP_SLICES = 48

# What is unknown of a spectator, as evenly spread cases: the share of the drive that reaches it,
# its coupling beside the pair's, and a shift of the pulse's length.
_CASES = (np.arange(0.5, 12)[:, None] * [1 / 12, 0.618, 0.414, 0.732]) % 1
_CROSSTALK = math.sqrt(3) * _USUAL_CROSSTALK * _CASES[:, 0] * np.exp(2j * np.pi * _CASES[:, 1])
_COUPLING, _STRETCH = 0.6 + _CASES[:, 2], 2 * _CASES[:, 3] - 1


class Hazard(NamedTuple):
    errors: Array
    """For each drive."""
    lines: str
    """Which two lines, and how far apart, as a clause."""


def own_hazard(direction: Direction, rabi_ghz: Array, ramp_ns: Array) -> Hazard:
    """Of the pair's own lines. The drives are a row for each rate, a column for each ramp."""
    control, target = direction.control, direction.target
    close = [(control, line, target, "0-1") for line in _LINES] + [(control, "0-1", target, "1-2")]
    gaps_ghz = [
        _line_ghz(direction, one, line) - _line_ghz(direction, other, other_line)
        for one, line, other, other_line in close
    ]
    nearest = int(np.argmin(np.abs(gaps_ghz)))
    _, line, _, other_line = close[nearest]
    lines = _apart(f"Q{control}'s {line} line", gaps_ghz[nearest], f"Q{target}'s {other_line} line")
    return Hazard(ramp_errors(direction, rabi_ghz, ramp_ns) + _echo_error(direction), lines)


def ramp_errors(direction: Direction, rabi_ghz: Array, ramp_ns: Array) -> Array:
    """Flips and leakage of the control, where its levels cannot follow the four ramps."""
    heights = np.sin(np.linspace(0, np.pi / 2, _RAMP_SLICES + 1)) ** 2
    energies_ghz, states = direction.dressed(np.outer(rabi_ghz, heights))
    overlaps = states[:, 1:].mT @ states[:, :-1]
    # An eigenvector's sign is arbitrary, so each follows that of the slice before.
    signs = np.cumprod(np.copysign(1, np.diagonal(overlaps, axis1=-2, axis2=-1)), axis=1)
    before = np.concatenate((np.ones_like(signs[:, :1]), signs[:, :-1]), axis=1)
    low, high = [0, 1, 0], [1, 2, 2]
    mixing = overlaps[..., high, low] * signs[..., high] * before[..., low]
    middles_ghz = (energies_ghz[:, 1:] + energies_ghz[:, :-1]) / 2
    # The gate's angle is trimmed with the ramp, so no lucky length is counted on.
    slices_ns = np.add.outer([-0.7, 0, 0.7], ramp_ns) / _RAMP_SLICES
    turns = np.multiply.outer(slices_ns, middles_ghz[..., high] - middles_ghz[..., low])
    phases = np.exp(2j * np.pi * (turns.cumsum(axis=-2) - turns / 2))
    chances = np.abs((mixing * np.sinc(turns) * phases).sum(axis=-2)) ** 2
    return np.asarray(4 * (chances.mean(axis=0) @ [0.8, 0.5, 0.5]).T)


def spectator_hazards(
    direction: Direction, rabi_ghz: Array, ramp_ns: Array, length_ns: Array, length_error: float
) -> Iterator[Hazard]:
    """A spectator that the tone leaves in different states for the control's 0 and 1 dephases the
    control. `length_ns` is each rate's half, less one ramp, and is known to `length_error`."""
    carrier_ghz = direction.frequency_ghz(direction.target)
    # Axes: rate, ramp, case, the control's state, and the pulse's slice.
    drive_ghz = np.outer(rabi_ghz, _CROSSTALK)[..., None]
    drive_ghz = drive_ghz + direction.passed_on_ghz(rabi_ghz)[:, None] * _COUPLING[:, None]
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
        zz_ghz = direction.zz_with(frequency_ghz, anharmonicity_ghz)
        shifts_ghz = zz_ghz * np.outer(_COUPLING**2, [0, 1])[..., None]
        strengths = (
            (drive_ghz, 1, 1.0),
            (math.sqrt(2) * drive_ghz**2 / anharmonicity_ghz, 2, 1.0),
            (math.sqrt(2) * drive_ghz, 1, _USUAL_WARMTH),
        )
        for (line, place), (drive, photons, share) in zip(_LINES.items(), strengths, strict=True):
            gap_ghz = frequency_ghz + place * anharmonicity_ghz - carrier_ghz
            if abs(gap_ghz) * photons**2 < _REACH_GHZ * math.sqrt(share):
                errors = share * dephasing(drive, photons * (gap_ghz + shifts_ghz), photons)
                own = f"the {line} line of Q{direction.control}'s neighbour Q{qubit}"
                yield Hazard(errors, _apart(own, gap_ghz, f"Q{direction.target}'s 0-1 line"))


def _echo_error(direction: Direction) -> float:
    """The two π pulses are detuned while the target is excited, and may drive the target too."""
    length_ns = float(direction.echo.duration_ns)
    detuned = 2 * math.pi * direction.static_zz_ghz[0] * 0.37 * length_ns
    detuning_ghz, exchange_ghz = direction.detuning_ghz, direction.exchange_ghz
    reaching = math.hypot(exchange_ghz / math.hypot(detuning_ghz, exchange_ghz), _USUAL_CROSSTALK)
    spectrum = math.exp(-0.5 * (2 * math.pi * detuning_ghz * 0.22 * length_ns) ** 2)
    return 0.2 * detuned**2 + 0.4 * (math.pi * reaching * spectrum) ** 2


def _line_ghz(direction: Direction, qubit: str, line: str) -> float:
    return direction.frequency_ghz(qubit) + _LINES[line] * direction.anharmonicity_ghz(qubit)


def _apart(one: str, gap_ghz: float, other: str) -> str:
    return f"{one} lies {abs(gap_ghz) * 1e3:.1f} MHz {'above' if gap_ghz > 0 else 'below'} {other}"
