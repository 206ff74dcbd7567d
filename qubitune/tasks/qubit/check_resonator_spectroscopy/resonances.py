"""Finds the resonators in a scan of a whole line: dips or peaks, wide or narrow, on a ripple.

The magnitude is a smooth background times `|1 + a / (1 + 2i·(f - centre) / width)|` for each
resonator, with a complex `a`. It needs no cable delay, nor a stable phase. The model grows by the
resonator or the ripple that explains most of what is left.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Line, models

Array = NDArray[np.float64]

# The background follows any ripple with a longer period. A faster one gets terms of its own.
_SMOOTH_GHZ = 0.035
_WIDTHS_GHZ = 0.0005 * 2.0 ** np.arange(6)
_WIDTH_LIMITS_GHZ = (0.0003, 0.03)
# The search over place and width finds 4 sigma in plain noise.
_LEAST_SIGMAS = 6.0
# Of the background. However little the noise, no line is flatter than this.
_LEAST_NOISE = 0.015
_SPARE_FEATURES = 5


class Resonances(NamedTuple):
    lines: list[Line]
    """In order of frequency. A height is the resonator's own signal, negative for a dip."""
    curve: Array
    noise: float


def find_resonances(frequency_ghz: Array, magnitude: Array, expected: int) -> Resonances:
    """The frequencies are evenly spaced."""
    usual = float(np.median(magnitude)) or 1.0
    x, y = frequency_ghz - frequency_ghz[0], magnitude / usual
    noise = max(float(np.median(np.abs(np.diff(y)))) / 0.954, _LEAST_NOISE)
    least = (_LEAST_SIGMAS * noise) ** 2
    delays_ns = np.arange(0, 1 / _SMOOTH_GHZ, 0.5 / x[-1])
    smooth, rows, sigmas = _waves(x, delays_ns), np.zeros((0, 4)), list[float]()
    curve = smooth @ (smooth.T @ y)
    for _ in range(expected + _SPARE_FEATURES):
        left = y - curve
        start, gain = _likeliest_line(x, left, curve, smooth)
        tones = np.abs(np.fft.rfft(left, 4 * len(x))) ** 2 * 2 / len(x)
        if tones.max() > max(gain, least):
            ripple_ns = (tones.argmax() / 4 + np.array([-0.5, 0, 0.5])) / x[-1]
            delays_ns = np.append(delays_ns, ripple_ns)
            smooth = _waves(x, delays_ns)
            rows, curve = _fit(x, y, smooth, rows)
            continue
        if gain < least / 2:  # The filter is only a rough match to a line.
            break
        more, closer = _fit(x, y, smooth, np.vstack([rows, start]))
        gained = float(left @ left - (y - closer) @ (y - closer))
        if gained < least:
            break
        rows, curve, sigmas = more, closer, [*sigmas, gained**0.5 / noise]

    background = usual * curve / np.abs(_factors(x, rows)[0]).prod(axis=0)
    lines = []
    for (centre, log_width, real, imaginary), significance in zip(rows, sigmas, strict=True):
        size = np.hypot(real, imaginary) * abs(np.interp(centre, x, background))
        height, width = np.copysign(size, np.hypot(1 + real, imaginary) - 1), np.exp(log_width)
        error = max(width, x[1]) / significance
        numbers = frequency_ghz[0] + centre, error, width, height, significance
        # The last digits differ between processes, which must all ask for the same next round.
        lines.append(Line(round(float(numbers[0]), 6), *(float(f"{n:.4g}") for n in numbers[1:])))
    return Resonances(sorted(lines), usual * curve, usual * noise)


def _waves(x: Array, delays_ns: Array) -> Array:
    """Orthonormal columns that span the ripples from echoes with those delays."""
    phases = 2 * np.pi * np.outer(x, delays_ns)
    columns, sizes, _ = np.linalg.svd(np.hstack([np.cos(phases), np.sin(phases)]), False)
    return np.asarray(columns[:, sizes > 0.02 * sizes[0]])


def _likeliest_line(x: Array, left: Array, curve: Array, smooth: Array) -> tuple[Array, float]:
    """A row to start from, and the squared residuals that it should explain."""
    padded = 2 ** (2 * len(x)).bit_length()
    shapes = models.lorentzian(2 * np.fft.fftfreq(padded, 1 / padded / x[1]) / _WIDTHS_GHZ[:, None])
    spectra = np.fft.rfft(np.vstack([left, smooth.T])[:, None], padded) * np.fft.rfft(shapes)
    overlaps = np.fft.irfft(spectra)[..., : len(x)]
    own = np.sum(shapes**2, axis=1, keepdims=True) - np.sum(overlaps[1:] ** 2, axis=0)
    gains = overlaps[0] ** 2 / own
    kind, at = np.unravel_index(gains.argmax(), gains.shape)
    height = overlaps[0, kind, at] / own[kind, at] / max(curve[at], 0.1)
    return np.array([x[at], np.log(_WIDTHS_GHZ[kind]), max(height, -0.8), 0.0]), gains.max()


def _factors(x: Array, rows: Array) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Each resonator's factor, and its derivatives. A row is the centre, the logarithm of the
    width, and the two parts of `a`."""
    centre, log_width, real, imaginary = rows.T[:, :, None]
    sharpness, size = 2j * np.exp(-log_width), real + 1j * imaginary
    field = models.resonance(sharpness.imag * (x - centre))
    moved = size * field**2 * sharpness
    return 1 + size * field, np.stack([moved, moved * (x - centre), field, 1j * field], axis=1)


def _fit(x: Array, y: Array, smooth: Array, rows: Array) -> tuple[Array, Array]:
    """Gauss-Newton steps on the rows, with the background solved for at each."""

    def solved(trial: Array) -> tuple[Array, Array]:
        basis = smooth * np.abs(_factors(x, trial)[0]).prod(axis=0)[:, None]
        return basis, basis @ np.linalg.solve(basis.T @ basis, basis.T @ y)

    narrowest, widest = np.log(_WIDTH_LIMITS_GHZ)
    limits = [0, narrowest, -100, -100], [x[-1], widest, 100, 100]
    (basis, curve), damping = solved(rows), 0.01
    for _ in range(40 if len(rows) else 0):
        factors, slopes = _factors(x, rows)
        jacobian = (curve * (slopes / factors[:, None]).real).reshape(rows.size, -1).T
        jacobian -= basis @ np.linalg.solve(basis.T @ basis, basis.T @ jacobian)
        gram = jacobian.T @ jacobian
        gram += np.diag(damping * gram.diagonal() + 1e-12)
        step = np.linalg.solve(gram, jacobian.T @ (y - curve))
        trial = np.clip(rows + step.reshape(rows.shape), *limits)
        trial_basis, trial_curve = solved(trial)
        before, after = (float(np.sum((y - each) ** 2)) for each in (curve, trial_curve))
        damping *= 0.3 if after < before else 6.0
        if after < before:
            rows, basis, curve = trial, trial_basis, trial_curve
        if abs(before - after) <= 0.1 * before / len(x):
            break
    return rows, curve
