"""Finds the damped sinusoid that explains most of a trace, at any spacing of points."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import StandardForm

# In units of the window: from undamped to gone within its first twentieth.
DAMPED = (0.3, 2.5, 7.0, 20.0)
UNDAMPED = (0.0,)
_MAX_CELLS = 1 << 17


class Tone(NamedTuple):
    omega: float
    """Radians across the window."""
    rate: float
    gain: float
    """What it takes from the sum of squares."""


class _Periodogram:
    """Exact least squares for a tone on a sloped baseline, at every frequency, by FFT."""

    def __init__(
        self, cells: NDArray[np.intp], oversampling: int, rates: tuple[float, ...]
    ) -> None:
        last = int(cells[-1])
        self.cells = None if oversampling == 1 else cells
        # At least three bins for each period across the window, in a size that transforms fast.
        self.size = 1 << (3 * last).bit_length()
        self.size -= self.size // 4 * (self.size >= 4 * last)
        self.bins = np.arange(1, self.size // (2 * oversampling))
        self.omega_step = 2 * np.pi * last / self.size
        self.rates = rates
        t = cells / last
        ramp = t - t.sum() / len(t)
        self.baseline = np.array([np.full(len(t), len(t) ** -0.5), ramp / (ramp @ ramp) ** 0.5])
        self.envelopes = np.exp(np.multiply.outer(rates, -t))
        level, slope = self._transform(self.baseline[:, None] * self.envelopes)
        # Every other bin of a transform is a transform of half the size.
        squares = np.fft.fft(self._gridded(self.envelopes**2), self.size // 2)
        whole = squares[:, :1].real
        norm = whole - np.abs(level) ** 2 - np.abs(slope) ** 2
        skew = squares[:, 1 : len(self.bins) + 1] - level * level - slope * slope
        determinant = np.maximum(norm**2 - np.abs(skew) ** 2, 0) + 1e-6 * whole**2
        scale = 2 / determinant
        self.even, self.odd = scale * norm + 0j, scale * skew.conj()

    def _gridded(self, values: Array) -> Array:
        if self.cells is None:
            return values
        grid = np.zeros((*values.shape[:-1], self.cells[-1] + 1))
        np.add.at(grid.T, self.cells, values.T)
        return grid

    def _transform(self, values: Array) -> NDArray[np.complex128]:
        return np.fft.rfft(self._gridded(values), self.size)[..., 1 : len(self.bins) + 1]

    def __call__(self, y: Array) -> tuple[Any, ...]:
        rows = y[:, None]
        spectrum = self._transform((rows - rows @ self.baseline.T @ self.baseline) * self.envelopes)
        gains = ((self.even * spectrum.conj() - self.odd * spectrum) * spectrum).real
        gains = gains.reshape(len(y), -1)
        return gains.argmax(axis=1).tolist(), gains


@lru_cache(maxsize=64)
def _for_even_points(points: int, rates: tuple[float, ...]) -> _Periodogram:
    return _Periodogram(np.arange(points), 1, rates)


@lru_cache(maxsize=8)
def _for_cells(cells: bytes, rates: tuple[float, ...]) -> _Periodogram:
    return _Periodogram(np.frombuffer(cells, dtype=np.intp), 4, rates)


def strongest_tone(
    sweep: StandardForm, y: Array, rates: tuple[float, ...], nyquists: int = 1
) -> Steps[Tone]:
    """Searches up to the Nyquist frequency of the usual step, or on uneven steps a multiple."""
    if sweep.evenly_spaced:
        periodogram = _for_even_points(len(y), rates)
    else:
        # Each point moves to the nearest cell of a grid four times as fine.
        last = min(max(round(4 * nyquists / sweep.step), 16), _MAX_CELLS)
        periodogram = _for_cells(np.rint(sweep.t * last).astype(np.intp).tobytes(), rates)
    index, gains = yield periodogram, (y,)
    row, column = divmod(index, len(periodogram.bins))
    gain, place = gains.item(index), column + 1.0
    if 0 < column < len(periodogram.bins) - 1:
        # The vertex of a parabola through three bins saves the fit a step.
        before, after = gains.item(index - 1) - gain, gains.item(index + 1) - gain
        place += (before - after) / (2 * (before + after)) if before + after < 0 else 0.0
    return Tone(place * periodogram.omega_step, rates[row], gain)
