"""Finds a readout tone in the samples that leave a port, knowing nothing of the program."""

from typing import NamedTuple

import numpy as np

_BINS = 2**14


class Tone(NamedTuple):
    first: int
    length: int
    cycles_per_sample: float
    amplitude: complex
    """Of its flat top, with the phase that it would have at the first of all the samples."""

    def unit(self, count):
        """The tone at amplitude 1 with square edges, among `count` samples."""
        at = np.arange(count)
        inside = (self.first <= at) & (at < self.first + self.length)
        phase_rad = 2 * np.pi * self.cycles_per_sample * at + np.angle(self.amplitude)
        return inside * np.exp(1j * phase_rad)


def nearest_of_several(samples, cycles_per_sample):
    """The frequency of the tone nearest to that one. None unless several sound."""
    if not len(sounding := np.trim_zeros(samples)):
        return None
    heights = np.abs(np.fft.fft(sounding * np.blackman(len(sounding)), _BINS))
    is_peak = (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
    found = np.fft.fftfreq(_BINS)[is_peak & (heights > 0.05 * heights.max())]
    return found[np.abs(found - cycles_per_sample).argmin()] if len(found) > 1 else None


def tone_in(samples, cycles_per_sample=None):
    """At the frequency that a demodulator listens to, or else of the only tone. None: silence."""
    (sounding,) = np.nonzero(samples)
    if not len(sounding):
        return None
    first, length = sounding[0], sounding[-1] + 1 - sounding[0]
    top = np.arange(first + length // 8, first + length - length // 8)
    if cycles_per_sample is None:
        cycles_per_sample = np.polyfit(top, np.unwrap(np.angle(samples[top])), 1)[0] / (2 * np.pi)
    still = samples[top] * np.exp(-2j * np.pi * cycles_per_sample * top)
    return Tone(first, length, cycles_per_sample, np.average(still, weights=np.hanning(len(top))))
