"""Stray drive and static ZZ, summed to first order in the frame that turns with the qubit's pulses.

The sum acts once, just before the readout. That is exact for turns about one axis, however large.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qubitune.hardware.twin.evolution import Ending
from qubitune.hardware.twin.joined.track import Track, phasors, turned_back, z_axis
from qubitune.hardware.twin.readout import Signal
from qubitune.hardware.twin.transmon import TWO_PI, Array

# A sum of turns below the first moves no population by 1e-3, and of leaks below the second by 1e-4.
_NEGLIGIBLE_TURN_RAD, _NEGLIGIBLE_LEAK_RAD = 2e-3, 2e-2


class Mate(NamedTuple):
    track: Track
    drive_share: complex
    zz_ghz: float


class _Kicks(NamedTuple):
    """By the qubit's own pulse, what acts from its start to the next one's, as if at its middle."""

    across: Signal
    along: Array
    leak: Signal


def ending(own: Track, mates: Sequence[Mate]) -> Ending | None:
    """None if they leave the qubit alone."""
    kicks = [found for mate in mates if (found := _kicks(own, mate))]
    coupled = [mate for mate in mates if mate.zz_ghz]
    if not kicks and not coupled:
        return None
    firsts = own.table.firsts
    turn, leaks = np.zeros((len(firsts), 3)), np.zeros((len(firsts), 2))
    if kicks:
        across, along, leak = (np.sum(each, axis=0) for each in zip(*kicks, strict=True))
        turn += np.add.reduceat(turned_back(own.halfway, across, along), firsts)
        if leak.any():
            leaks = _leaks(own, leak)
    # The readout's axis is taken back through each turn, which is the same as turning the state.
    axis = z_axis(own.ends)
    turns, weights = turn[None], np.ones((1, len(firsts), 1))
    first_ns = np.min([each.first_pulse_ns for each in (own, *(m.track for m in mates))], axis=0)
    for mate in coupled:
        steady, (largest, *lesser), chances = _zz_turns(own, mate, first_ns)
        chance, *others = chances[..., None]
        # A mate's state that lasts detunes a stray drive, so the two make one turn.
        turns = np.concatenate([turns + steady + largest, turns + steady - largest])
        weights = np.concatenate([weights * chance, weights * (1 - chance)])
        for branch, chance in zip(lesser, others, strict=True):
            axis = chance * _rotated(axis, -branch) + (1 - chance) * _rotated(axis, branch)
    axis = (weights * _rotated(axis, -turns)).sum(axis=0)
    a, b = own.ends
    x, y, z = turned_back((a.conj(), -b), axis[:, 0] + 1j * axis[:, 1], axis[:, 2]).T
    return Ending((x + 1j * y) * np.exp(-1j * own.table.shifted_rad), z, leaks)


def _kicks(own: Track, mate: Mate) -> _Kicks | None:
    """Each of the mate's pulses turns the qubit by its spectrum at their detuning. Across the axis
    of a pulse that the qubit plays meanwhile, that is moved by the qubit's own Rabi rate."""
    other, qubit = mate.track, own.transmon
    theirs, kinds = other.table, other.table.kinds
    rabi = abs(mate.drive_share) * other.rabi_rad_per_ns
    if not rabi.any():
        return None
    off_ghz = qubit.frequency_ghz - kinds.carrier_ghz
    upper_ghz = off_ghz + qubit.anharmonicity_ghz
    pulse = np.searchsorted(own.table.start_ns, other.middle_ns, side="right") - 1
    since = (other.middle_ns - own.table.start_ns[pulse]) / (own.duration_ns[pulse] + 1e-9)
    # Kind 0 is no pulse.
    meanwhile = np.where(since < 1, own.table.kind[pulse], 0)
    count = len(own.angle_rad)
    seen = np.zeros(len(rabi) * count, dtype=np.int32)
    seen[codes := theirs.kind * count + meanwhile] = 1
    distinct = np.flatnonzero(seen)
    seen[distinct] = np.arange(len(distinct))
    case, (kind, own_kind) = seen[codes], np.divmod(distinct, count)

    rate_ghz = (own.rabi_rad_per_ns * own.fullness)[own_kind] / TWO_PI
    lines_ghz = np.array(
        [off_ghz[kind] + side * rate_ghz for side in (0, 1, -1)] + [upper_ghz[kind]]
    )
    turns = rabi[kind] * kinds.spectrum_ns(kind, lines_ghz)
    stark = _stark_rad(other, rabi, upper_ghz) - _stark_rad(other, rabi, off_ghz)

    def most_rad(by_case: Array) -> float:
        return float(np.add.reduceat(by_case[case], theirs.firsts).max())

    turns_it = most_rad(np.abs(turns[:3]).max(axis=0) + np.abs(stark[kind])) > _NEGLIGIBLE_TURN_RAD
    leaks = most_rad(np.abs(turns[3])) * math.sqrt(2) > _NEGLIGIBLE_LEAK_RAD
    if not turns_it and not leaks:
        return None

    def by_pulse(values: Array) -> Array:
        return np.bincount(pulse, values, len(own.axis)).astype(float, copy=False)

    phase_rad, leak = np.angle(mate.drive_share), np.zeros(len(own.axis), dtype=complex)
    if leaks:
        upper_rad = other.phase_rad(qubit.frequency_ghz + qubit.anharmonicity_ghz) + phase_rad
        each = phasors(upper_rad) * (math.sqrt(2) * turns[3])[case]
        leak = by_pulse(each.real) + 1j * by_pulse(each.imag)
    relative = phasors(other.phase_rad(qubit.frequency_ghz) + phase_rad) * own.axis[pulse].conj()
    # Y + iZ, with X along the qubit's own pulse.
    plain, above, below, _ = turns
    sideways = relative.imag * ((above + below) / 2)[case] + 1j * (
        relative.real * ((above - below) / 2)[case] + stark[theirs.kind]
    )
    past_middle = np.minimum(since, 1) - 0.5
    sideways *= phasors(-past_middle * own.angle_rad[own.table.kind[pulse]])
    across = by_pulse(relative.real * plain[case]) + 1j * by_pulse(sideways.real)
    return _Kicks(across * own.axis, by_pulse(sideways.imag), leak)


def _stark_rad(driver: Track, rabi: Array, off_ghz: Array) -> Array:
    """Ω²/2δ over each kind of pulse, as for a square one, which stays finite on resonance."""
    off_ghz = np.where(off_ghz == 0, 1e-9, off_ghz)
    resolved = 1 - np.sinc(2 * off_ghz * driver.area_ns / driver.fullness)
    return np.asarray(
        rabi**2 * driver.area_ns * driver.fullness * resolved / (2 * TWO_PI * off_ghz)
    )


def _leaks(own: Track, leak: Signal) -> Array:
    """`(points, 2)`: the chance of reaching level 2, from a start in level 0 and in level 1."""
    (a, b), (first_a, first_b) = own.halfway, own.starts
    on_0, on_1 = (np.add.reduceat(leak * each, own.table.firsts) for each in (b, a.conj()))
    sums = [on_0 * first_a + on_1 * first_b, on_1 * first_a.conj() - on_0 * first_b.conj()]
    return np.asarray(np.sin(np.abs(sums).T / 2) ** 2)


def _zz_turns(own: Track, mate: Mate, first_ns: Array) -> tuple[Array, Array, Array]:
    """The turn that the mate gives in any state. Then three, each of which goes either way by the
    mate's state along one axis, with the chance that it goes forward.

    Before `first_ns`, and after the qubit's last pulse, a phase shows nothing. It is left out,
    since in the sum it would swamp what the pulses gather.
    """
    other, edges_ns = mate.track, own.table.edges_ns
    marks = [e for t in (own, other) for e in (t.table.start_ns, t.table.start_ns + t.duration_ns)]
    marks_ns = np.unique(np.concatenate([*marks, edges_ns]).round(3))
    widths_ns, middles_ns = np.diff(marks_ns), (marks_ns[1:] + marks_ns[:-1]) / 2
    point = np.searchsorted(edges_ns[1:-1], middles_ns)
    t1_ns, at_rest = other.transmon.t1_ns, 1 - 2 * other.transmon.thermal_population
    lifetimes = np.maximum(marks_ns[:-1] - other.first_pulse_ns[point], 0) / t1_ns
    kept = np.exp(-lifetimes) * -np.expm1(-widths_ns / t1_ns) * t1_ns / widths_ns
    last_ns = np.maximum.reduceat(own.table.start_ns + own.duration_ns, own.table.firsts)
    shows = (first_ns[point] < middles_ns) & (middles_ns < last_ns[point])
    turns = z_axis(own.at(middles_ns)) * (np.pi * mate.zz_ghz * widths_ns * shows)[:, None]
    theirs = z_axis(other.at(middles_ns)) * kept[:, None]
    steady, both = np.zeros((len(edges_ns) - 1, 3)), np.zeros((len(edges_ns) - 1, 3, 3))
    np.add.at(steady, point, turns * (at_rest * (1 - kept) - 1)[:, None])
    np.add.at(both, point, theirs[:, :, None] * turns[:, None])
    axes, sizes, directions = np.linalg.svd(both)
    state = z_axis(other.starts) * (1 - 2 * other.excited[0])[:, None]
    chances = (1 + np.einsum("pa,pab->bp", state, axes)) / 2
    return steady, (sizes[..., None] * directions).swapaxes(0, 1), chances


def _rotated(vectors: Array, turns: Array) -> Array:
    angle = np.sqrt((turns**2).sum(axis=-1, keepdims=True)) + 1e-30
    axis, ahead, behind = turns / angle, [1, 2, 0], [2, 0, 1]
    along = axis * (axis * vectors).sum(axis=-1, keepdims=True)
    cross = axis[..., ahead] * vectors[..., behind] - axis[..., behind] * vectors[..., ahead]
    return np.asarray(along + (vectors - along) * np.cos(angle) + cross * np.sin(angle))
