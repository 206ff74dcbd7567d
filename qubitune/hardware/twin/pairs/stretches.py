"""Integrates a chord, in stretches over which each tone is smooth or steady."""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Shape, envelope
from qubitune.hardware.twin.pairs.pair import NUMBER, RAISE, Pair
from qubitune.hardware.twin.pairs.schedule import Chord, Tone
from qubitune.hardware.twin.pairs.superoperators import Operator, Single, generator, unitary_channel
from qubitune.hardware.twin.transmon import TWO_PI, Array, chain, exponential

# Decay and slow noise are averaged over a stretch that varies, so it must be short beside them.
_MAX_VARYING_NS = 50.0
# In radians: of the furthest transition, and of the drive with the beat between its carriers.
_MAX_TURN_PER_SLICE, _MAX_DRIVEN_PER_SLICE = 2.0, 0.5
_STRETCHES_KEPT = 512


class Stretch(NamedTuple):
    """Its tones start from its own start, or before, and turn in the frame of `frames_ghz`."""

    duration_ns: float
    frames_ghz: tuple[float, float]
    tones: tuple[Tone, ...]

    @property
    def beat_ghz(self) -> float:
        return max((abs(tone.carrier_ghz - self.frames_ghz[0]) for tone in self.tones), default=0)

    @property
    def is_steady(self) -> bool:
        return not self.beat_ghz and all(tone.shape is Shape.SQUARE for tone in self.tones)


class Propagator(NamedTuple):
    """A stretch's channel without slow noise, and its unitary with it."""

    channel: Single
    exponent: Operator
    per_detuning: Operator
    after: Operator

    def unitaries(self, noise: Array) -> Operator:
        """For each row of the two qubits' detunings."""
        detuned = (noise @ self.per_detuning.reshape(2, 81)).reshape(-1, 9, 9)
        return np.asarray(self.after @ exponential(self.exponent + detuned))


def frames_of(pair: Pair, chord: Chord) -> tuple[float, float]:
    if chord.tones:
        return chord.tones[0].carrier_ghz, chord.tones[0].carrier_ghz
    return pair.transmons[0].frequency_ghz, pair.transmons[1].frequency_ghz


def stretches_of(pair: Pair, chord: Chord) -> Iterator[Stretch]:
    """Flat tops of any length share their ramps."""
    frames_ghz, edges_ns = frames_of(pair, chord), {0.0, chord.duration_ns}
    for tone in chord.tones:
        own_ns = 0, _ramp_ns(tone), tone.duration_ns - _ramp_ns(tone), tone.duration_ns
        edges_ns.update(tone.start_ns + edge_ns for edge_ns in own_ns)
    for from_ns, until_ns in pairwise(sorted({round(edge_ns, 5) for edge_ns in edges_ns})):
        whole = _between(chord, frames_ghz, from_ns, until_ns)
        if whole.is_steady or whole.duration_ns <= _MAX_VARYING_NS:
            yield whole
            continue
        cuts_ns = np.linspace(from_ns, until_ns, math.ceil(whole.duration_ns / _MAX_VARYING_NS) + 1)
        yield from (_between(chord, frames_ghz, *part) for part in pairwise(cuts_ns.tolist()))


def _ramp_ns(tone: Tone) -> float:
    return min(tone.shape.ramp_ns, tone.duration_ns / 2)


def _between(
    chord: Chord, frames_ghz: tuple[float, float], from_ns: float, until_ns: float
) -> Stretch:
    tones = []
    for tone in chord.tones:
        into_ns, ramp_ns = (from_ns + until_ns) / 2 - tone.start_ns, _ramp_ns(tone)
        if not 0 < into_ns < tone.duration_ns:
            continue
        phase_rad = tone.phase_rad - TWO_PI * (tone.carrier_ghz - frames_ghz[0]) * from_ns
        tone = tone._replace(start_ns=tone.start_ns - from_ns, phase_rad=phase_rad)
        if tone.shape.kind != "gaussian" and ramp_ns <= into_ns <= tone.duration_ns - ramp_ns:
            tone = tone._replace(start_ns=0.0, duration_ns=math.inf, beta=0.0, shape=Shape.SQUARE)
        elif ramp_ns:
            skipped_ns = (tone.duration_ns - 2 * ramp_ns) * (into_ns > ramp_ns)
            tone = tone._replace(start_ns=tone.start_ns + skipped_ns, duration_ns=2 * ramp_ns)
        tones.append(tone)
    return Stretch(until_ns - from_ns, frames_ghz, tuple(tones))


@lru_cache(_STRETCHES_KEPT)
def propagator(pair: Pair, stretch: Stretch) -> Propagator:
    if stretch.is_steady:
        (hamiltonian,), pumping = _hamiltonians(pair, stretch, np.zeros(1))
        jumps = np.concatenate([pair.jumps, np.sqrt(pumping[0, :, None, None]) * RAISE])
        channel = exponential(generator(hamiltonian, jumps) * stretch.duration_ns)
        turn = np.complex128(-1j * stretch.duration_ns)
        return Propagator(channel.astype(np.float32), turn * hamiltonian, turn * NUMBER, _SAME)

    # What is weak is averaged in the frame that the drive itself carries the state through.
    so_far, span = np.concatenate([_SAME[None], _slices(pair, stretch)]), 1
    while span < len(so_far):
        so_far[span:] = so_far[span:] @ so_far[:-span]
        span *= 2
    weights_ns = np.full(len(so_far), stretch.duration_ns / (len(so_far) - 1))
    weights_ns[[0, -1]] /= 2
    weighted, back = so_far * np.sqrt(weights_ns)[:, None, None], so_far.conj().mT
    jumps = back @ (pair.jumps[:, None] @ weighted)
    if any(transmon.spurious_strength for transmon in pair.transmons):
        _, pumping = _hamiltonians(pair, stretch, np.linspace(0, stretch.duration_ns, len(back)))
        pumps = back @ RAISE[:, None] @ weighted * np.sqrt(pumping.T)[..., None, None]
        jumps = np.concatenate([jumps, pumps])
    decay = exponential(generator(0 * _SAME, jumps)).astype(np.float32)
    stacked = (NUMBER[:, None] @ weighted).reshape(2, -1, 9)
    numbers = weighted.reshape(-1, 9).conj().T @ stacked
    whole = so_far[-1].copy()
    return Propagator(decay @ unitary_channel(whole), 0 * _SAME, -1j * numbers, whole)


def unitary(pair: Pair, chord: Chord) -> Operator:
    """Without decay or noise."""
    parts = (_unitary(pair, stretch) for stretch in stretches_of(pair, chord))
    return reduce(lambda earlier, later: later @ earlier, parts)


@lru_cache(_STRETCHES_KEPT)
def _unitary(pair: Pair, stretch: Stretch) -> Operator:
    if stretch.is_steady:
        (hamiltonian,), _ = _hamiltonians(pair, stretch, np.zeros(1))
        return exponential(-1j * stretch.duration_ns * hamiltonian)
    return chain(_slices(pair, stretch)).copy()


_SAME = np.eye(9, dtype=complex)


def _slices(pair: Pair, stretch: Stretch) -> Operator:
    """The unitary of each, by the fourth-order Magnus expansion."""
    rabi_ghz = sum(
        pair.transmons[tone.qubit].rabi_ghz_per_amplitude * tone.amplitude for tone in stretch.tones
    )
    furthest_ghz = max(
        abs(transmon.frequency_ghz - tone.carrier_ghz) + abs(transmon.anharmonicity_ghz)
        for transmon in pair.transmons
        for tone in stretch.tones
    )
    per_ns = TWO_PI * max(
        furthest_ghz / _MAX_TURN_PER_SLICE, (stretch.beat_ghz + rabi_ghz) / _MAX_DRIVEN_PER_SLICE
    )
    count = max(math.ceil(stretch.duration_ns * per_ns), 8)
    width_ns = stretch.duration_ns / count
    times_ns = np.add.outer(0.5 + np.array([-1, 1]) / math.sqrt(12), np.arange(count)) * width_ns
    early, late = _hamiltonians(pair, stretch, times_ns.ravel())[0].reshape(2, count, 9, 9)
    product = late @ early
    commutator = (product - product.conj().mT) * (math.sqrt(3) / 12 * width_ns**2)
    return exponential(-0.5j * width_ns * (early + late) - commutator)


def _hamiltonians(pair: Pair, stretch: Stretch, times_ns: Array) -> tuple[Operator, Array]:
    """At each time, with the rate at which a lossy mode on its line heats each qubit."""
    sent, signals = np.zeros((2, len(times_ns), 2), dtype=complex)
    pumping = np.zeros((len(times_ns), 2))
    for tone in stretch.tones:
        around_ns = np.add.outer([-1e-4, 0, 1e-4], times_ns - tone.start_ns)
        before, now, after = tone.amplitude * envelope(tone.shape, tone.duration_ns, around_ns)
        beat_rad = TWO_PI * (tone.carrier_ghz - stretch.frames_ghz[0]) * times_ns
        turn = np.exp(1j * (tone.phase_rad - beat_rad))
        signal = turn * (now + 1j * tone.beta * (after - before) / 2e-4)
        transmon = pair.transmons[tone.qubit]
        passed = transmon.line_gain(tone.carrier_ghz)
        sent[:, tone.qubit] += signal
        signals[:, tone.qubit] += signal * passed
        rabi = TWO_PI * transmon.rabi_ghz_per_amplitude * now * passed
        pumping[:, tone.qubit] += transmon.heating_ns(tone.carrier_ghz) * rabi**2
    powers = zip(pair.transmons, np.abs(sent.T) ** 2, strict=True)
    gains = np.column_stack([transmon.drive_gain(power) for transmon, power in powers])
    driven = (signals * gains @ pair.drives.reshape(2, 81)).reshape(-1, 9, 9)
    return pair.idle(np.array(stretch.frames_ghz)) + driven + driven.conj().mT, pumping * gains**2
