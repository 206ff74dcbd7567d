"""A chord's channel, for any value of the slow noise and any phases of its carriers."""

from functools import lru_cache, reduce

import numpy as np

from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Chord
from qubitune.hardware.twin.pairs.spectators import kept_by_spectators
from qubitune.hardware.twin.pairs.stretches import frames_of, propagator, stretches_of
from qubitune.hardware.twin.pairs.superoperators import (
    LEVELS,
    Operator,
    Single,
    unitary_channel,
)
from qubitune.hardware.twin.transmon import TWO_PI, Array

_PHASE_SAMPLES = (1, 5, 11, 23, 47)
_LEAST_HARMONIC = 1e-4


class ChordChannel:
    """Each qubit is seen from the phase of the carrier nearest to it. What then still depends on
    the phase between two carriers, usually little, is a Fourier series in it."""

    def __init__(self, pair: Pair, chord: Chord) -> None:
        carriers_ghz = chord.carriers_ghz[:2] or [0.0]
        self.follows = np.abs(np.subtract.outer(carriers_ghz, pair.frequencies_ghz)).argmin(axis=0)
        """For each qubit, which carrier that is."""
        self.turn_rad = TWO_PI * np.array(frames_of(pair, chord)) * chord.duration_ns
        """How far the frame in which the channel is given turns meanwhile."""
        for count in _PHASE_SAMPLES[len(carriers_ghz) - 1 :]:
            samples_rad = TWO_PI * np.arange(count) / count
            self._parts = [
                [propagator(pair, each) for each in stretches_of(pair, _advanced(chord, angle_rad))]
                for angle_rad in samples_rad.tolist()
            ]
            self._seen_from = np.exp(1j * np.outer(samples_rad, self.follows @ LEVELS))
            channels = np.array(
                [reduce(np.matmul, (p.channel for p in row)) for row in self._parts]
            )
            self._series = np.linalg.inv(harmonics(samples_rad, count)).astype(np.float32)
            if count == 1:
                break
            turns = unitary_channel(self._seen_from[:, None] * np.eye(9))
            channels = turns @ channels @ turns.mT
            sizes = np.abs(self._series @ channels.reshape(count, -1)).max(axis=1)
            self._series = self._series[: np.flatnonzero(sizes >= _LEAST_HARMONIC)[-1] + 1]
            if len(self._series) <= count - 2:
                break
        self._noiseless = self._unitaries(np.zeros((1, 2)))
        self._channels = channels * kept_by_spectators(pair, chord).astype(np.float32)

    @property
    def harmonics(self) -> int:
        return len(self._series)

    def terms(self, noise: Array, decays: bool) -> Single:
        """`(noise, harmonics, 90, 90)`. Of the noise, only the qubits' detunings act on it."""
        unitaries = self._unitaries(noise[:, :2])
        if decays:
            samples = self._channels @ unitary_channel(unitaries @ self._noiseless.conj().mT)
        else:
            samples = unitary_channel(unitaries)
        if samples.shape[1] > 1:
            samples = self._series @ samples.reshape(len(noise), -1, 90 * 90)
        return np.reshape(samples, (len(noise), -1, 90, 90))

    def _unitaries(self, noise: Array) -> Operator:
        samples = [
            reduce(np.matmul, (part.unitaries(noise) for part in reversed(row)))
            for row in self._parts
        ]
        turns = self._seen_from.conj()[..., None] * self._seen_from[:, None]
        return np.asarray(np.stack(samples, axis=1) * turns)


chord_channel = lru_cache(256)(ChordChannel)


def harmonics(angles_rad: Array, count: int) -> Array:
    """1, cos x, sin x, cos 2x and so on, in columns."""
    orders = np.arange(1, count + 1)
    lags_rad = (orders % 2) * (orders > 1) * np.pi / 2
    return np.asarray(np.cos(np.outer(angles_rad, orders // 2) - lags_rad))


def _advanced(chord: Chord, angle_rad: float) -> Chord:
    """With that much more phase on its second carrier."""
    second_ghz = chord.carriers_ghz[1:2]
    tones = (
        tone._replace(phase_rad=tone.phase_rad + angle_rad * (tone.carrier_ghz in second_ghz))
        for tone in chord.tones
    )
    return chord._replace(tones=tuple(tones))
