"""What a flux pulse does to the state 11, which it swings to the state with level 2 and back.

The unknowns are a last axis, and all else broadcasts with the axes before it. Frequencies are in
GHz, and energies are counted from that of 11.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qubitune.hardware.program import Shape, envelope
from qubitune.tasks.routines.cross_resonance.rotations import Array, Complex, turn
from qubitune.tasks.routines.cz.resonance import Resonance
from qubitune.tasks.routines.cz.spacer import SCALE_ERROR

LEAK_WEIGHT, SWAP_WEIGHT = 1 / 4, 2 / 5
"""A gate's average error, for each share that it takes from 11, and from one excited qubit."""
FLAW_WEIGHTS = np.array([LEAK_WEIGHT, LEAK_WEIGHT, 1 / 20])
"""The same, for the square of each of its `flaws`."""
# By flux noise at the resonance. A defect nearby adds many times as much.
_USUAL_FADING_GHZ = 3e-4
_USUAL_GAP_NS = 50.0


class Unknowns(NamedTuple):
    """Names for the places of the last axis."""

    rate_ghz: Array
    """Of the swing on resonance, which is 2√2 J."""
    first: Array
    second: Array
    """The amplitude of each lobe that is on resonance."""
    idle_ghz: Array
    bend: Array
    """How much less steep than a parabola the qubit's curve is at the resonance."""
    carried_ghz: Array
    """What the first lobe's tail adds to the detuning of the second."""
    lag_ns: Array
    ramps_rad: Array
    rise_ns: Array
    """What a real line's edges add to each lobe's length, and to its phase between the states. The
    line's rise time adds to that phase too, the more the steeper the ramp is."""
    gap_rad: Array
    spacer_scale: Array
    """That phase from one gate to the next, and the turns that the spacer adds for each asked."""
    gate_zz_ghz: Array
    gap_zz_rad: Array
    pulses_zz_rad: Array
    """The conditional phase from other levels: in the gate, between gates, and in an echo."""
    contrast: Array
    fading_ghz: Array
    echo_fading_ghz: Array
    faded: Array
    """The size of the swing as it is read, how fast the flux pulses make a train and an echo lose
    that, and what a train then reads."""

    @classmethod
    def of(cls, unknowns: Array) -> "Unknowns":
        return cls._make(np.moveaxis(unknowns, -1, 0))


class Belief(NamedTuple):
    mean: Array
    covariance: Array

    @property
    def value(self) -> Unknowns:
        return Unknowns.of(self.mean)

    @property
    def error(self) -> Unknowns:
        return Unknowns.of(np.sqrt(np.diag(self.covariance)))

    def draws(self, count: int) -> Array:
        """The same each time, so that an action can be replayed."""
        errors = np.array(self.error)
        root = np.linalg.cholesky(self.covariance / np.outer(errors, errors))
        normal = np.random.default_rng(0).normal(size=(count, len(errors)))
        return np.asarray(self.mean + errors * (normal @ root.T))


class Lobes(NamedTuple):
    """A flux pulse. One with no length is not played, and nor is a second lobe of 0."""

    first: Array
    second: Array
    length_ns: Array
    ramp_ns: Array


def expected(
    resonance: Resonance, rate_ghz: ArrayLike, first: float, second: float, off_ghz: float
) -> Belief:
    """Before any data, from a rate with its error, and amplitudes about `off_ghz` off resonance."""
    drop_ghz, fading_ghz = resonance.drop_ghz, _USUAL_FADING_GHZ + 1 / resonance.coherence_ns
    share = off_ghz / (2 * drop_ghz)
    # The resonance itself pushes 11 at rest, which is most of the static ZZ.
    pushed_ghz = float(np.ravel(rate_ghz)[0]) ** 2 / (4 * drop_ghz)
    zz_rad = 0.1 + 2 * np.pi * pushed_ghz * _USUAL_GAP_NS
    known = {
        "rate_ghz": rate_ghz,
        "first": (first, share * abs(first)),
        "second": (second, share * abs(second)),
        "idle_ghz": (resonance.sign * drop_ghz, resonance.idle_ghz.error),
        "bend": (0.03, 0.1),
        "carried_ghz": (0.0, 0.003),
        "lag_ns": (0.0, 0.6),
        "ramps_rad": (0.0, 1.0),
        "rise_ns": (0.4, 0.5),
        "gap_rad": (0.0, 2.0),
        "spacer_scale": (1.0, np.hypot(SCALE_ERROR, resonance.idle_ghz.error / drop_ghz)),
        "gate_zz_ghz": (0.0, 0.001),
        "gap_zz_rad": (0.0, zz_rad),
        "pulses_zz_rad": (0.0, zz_rad),
        "contrast": (0.97, 0.06),
        "fading_ghz": (fading_ghz, 3 * fading_ghz),
        "echo_fading_ghz": (fading_ghz, 3 * fading_ghz),
        "faded": (0.5, 0.25),
    }
    mean, errors = np.array([known[name] for name in Unknowns._fields]).T
    return Belief(mean, np.diag(errors**2))


class Slices(NamedTuple):
    """The first half of each lobe, from its edge to its middle. The lobe is the first axis of the
    detunings and widths, and the slice the second."""

    detunings_ghz: Array
    widths_ns: Array
    edge_rad: Array
    """What each edge adds to the phase between the states, beyond its slices."""


def slices(u: Unknowns, pulse: Lobes, sample_ns: float) -> Slices:
    length_ns, ramp_ns = pulse.length_ns, np.maximum(pulse.ramp_ns, 1e-3)
    count = int(np.ceil(np.max(np.minimum(ramp_ns, length_ns / 2)) / sample_ns))
    shape = np.broadcast(u.first, *pulse).shape
    starts_ns = (sample_ns * np.arange(count + 1)).reshape(-1, *[1] * len(shape))
    widths_ns = np.maximum(length_ns / 2 - starts_ns, 0.0) + np.zeros(shape)
    widths_ns[:-1] = np.minimum(widths_ns[:-1], sample_ns)
    widths_ns[-1] += u.lag_ns / 2 * (length_ns > 0)
    middles_ns = np.minimum(starts_ns + sample_ns / 2, length_ns / 2)
    heights = envelope(
        Shape.flat_top(1.0), np.maximum(length_ns, 1e-3) / ramp_ns, middles_ns / ramp_ns
    )

    is_bipolar = u.first * u.second < 0
    both = (u.first + u.second) * is_bipolar
    detunings = []
    for amplitude, carried_ghz in ((pulse.first, 0.0), (pulse.second, u.carried_ghz)):
        resonant = np.where(is_bipolar & (amplitude * u.second > 0), u.second, u.first)
        level = amplitude * heights
        # A parabola whose top lies half-way between the two resonances.
        way = level * (level - both) / (resonant * (resonant - both))
        detunings.append((1 - way) * u.idle_ghz * (1 - u.bend * way) + carried_ghz * way)
    # A line that rounds each step off lowers the qubit less, by the square of that step. Between
    # lobes of opposite signs, the step is twice as high.
    steps = (np.diff(heights, axis=0) ** 2).sum(axis=0) + 2 * is_bipolar * heights[0] ** 2
    edge_rad = u.ramps_rad / 2 + np.pi * u.idle_ghz * u.rise_ns * steps
    played_ns = np.stack((widths_ns, widths_ns * (pulse.second != 0)))
    return Slices(np.stack(detunings), played_ns, edge_rad)


def swing(u: Unknowns, pulse: Lobes, sample_ns: float) -> Complex:
    """The pulse's unitary on 11 and the other state, as those are at rest."""
    detunings_ghz, widths_ns, edge_rad = slices(u, pulse, sample_ns)
    mixed_rad = np.arctan(u.rate_ghz / u.idle_ghz)
    half = turn(-1j * mixed_rad / (2 * np.pi), 0.0, 1.0)
    for each in turn(u.rate_ghz, detunings_ghz, widths_ns).swapaxes(0, 1):
        half = each @ half
    half = half * delayed(edge_rad)[..., None, :]
    # A lobe is symmetric in time, and so is each slice's matrix.
    lobes = half.mT @ half
    lobes *= np.exp(-2j * np.pi * (detunings_ghz * widths_ns).sum(axis=1))[..., None, None]
    zz_rad = 4 * np.pi * u.gate_zz_ghz * widths_ns.sum(axis=(0, 1))
    return np.asarray(lobes[1] @ lobes[0] * np.exp(-1j * zz_rad)[..., None, None])


def delayed(angle_rad: Array) -> Complex:
    """The diagonal of a phase of the other state against 11."""
    return np.exp(-1j * np.multiply.outer(angle_rad, [0.0, 1.0]))


def gap_rad(u: Unknowns, turns: Array) -> Array:
    return np.asarray(u.gap_rad - np.sign(u.idle_ghz) * 2 * np.pi * u.spacer_scale * turns)


def train(u: Unknowns, gate: Complex, counts: Array, turns: Array) -> Complex:
    """The state that 11 becomes after so many gates, each with its spacer."""
    between = delayed(gap_rad(u, turns)) * np.exp(-1j * u.gap_zz_rad)[..., None]
    cycle = between[..., None] * gate
    state = cycle[..., :1]
    for played in range(1, int(counts.max())):
        state = np.where((counts > played)[..., None, None], cycle @ state, state)
    return np.asarray(state[..., 0])


def flaws(gate: Complex) -> Array:
    """The two quadratures of what leaks, and the error of the conditional phase, in a last axis."""
    stay, leak = gate[..., 0, 0], gate[..., 1, 0]
    # Against the phase that a small leak gains in half of the gate.
    leak = leak * np.exp(-0.5j * np.angle(stay * gate[..., 1, 1]))
    return np.stack((leak.real, leak.imag, np.angle(-stay)), axis=-1)
