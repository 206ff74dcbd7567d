"""The assignment error over frequency and amplitude, as a Gaussian process.

The best settings lie in a narrow, lopsided valley, which no polynomial follows. The process
also says how much better any setting not yet tried could be, which is when to stop.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy  # Its submodules load on first use, which keeps every command's start short.
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Candidates for the distances over which the error changes, and for the valley's slant.
_FREQUENCY_SCALES_MHZ = (1.0, 1.6, 2.5)
_LOG_AMPLITUDE_SCALES = (0.22, 0.33, 0.5)
_SLANTS_MHZ = (-2.0, 0.0, 2.0)
_PRIOR_SPREAD = 0.35
_PRIOR_MEAN = 1.2
# Detail on a third of those scales. Without it the valley's steep wall pushes its floor aside.
_FINE_SHARE = 0.025
# Each point is this far off for reasons that more shots do not cure, such as what its
# predecessor left behind. Points far up the valley's walls need not be followed closely.
_ROUGHNESS, _WALL_ROUGHNESS = 0.005, 0.12


@dataclass(frozen=True)
class Surface:
    """On the settings asked for, in units where counting noise is the same at every error rate."""

    mean: Array
    doubt: Array
    """One sigma of the difference from the best setting."""
    best: int
    r2: float

    def error_rate(self, sigmas: float = 0.0) -> Array:
        """The least that each setting's error could be, beside the best one's."""
        return np.sin(np.maximum(self.mean - sigmas * self.doubt, 0) / 2) ** 2

    def excess(self, sigmas: float = 0.0) -> Array:
        return np.asarray(self.error_rate(sigmas) - self.error_rate()[self.best])


def fit_surface(tried: Array, error_rates: Array, shots: Array, settings: Array) -> Surface:
    """Rows of `tried` and `settings` are a frequency in MHz and the log of an amplitude."""
    y = 2 * np.arcsin(np.sqrt(error_rates))
    above = np.maximum(y - np.quantile(y, 0.1) - 2 / np.sqrt(shots), 0)
    noise = np.diag(1 / shots + _ROUGHNESS**2 + (_WALL_ROUGHNESS * above) ** 2)

    def conditioned(metric: Array) -> tuple[float, Array, Array, Array]:
        factor = scipy.linalg.cholesky(_kernel(tried @ metric, tried @ metric) + noise, lower=True)
        whitened = scipy.linalg.solve_triangular(
            factor, y - _PRIOR_MEAN, lower=True, check_finite=False
        )
        return whitened @ whitened / 2 + np.log(factor.diagonal()).sum(), metric, factor, whitened

    metrics = (
        np.array([[1 / across, 0], [-slant / across, 1 / along]])
        for across, along, slant in product(
            _FREQUENCY_SCALES_MHZ, _LOG_AMPLITUDE_SCALES, _SLANTS_MHZ
        )
    )
    _, metric, factor, whitened = min(map(conditioned, metrics), key=lambda result: result[0])
    scaled, inverse = settings @ metric, np.linalg.inv(factor)
    explained = inverse @ _kernel(tried @ metric, scaled)
    mean = _PRIOR_MEAN + whitened @ explained
    best = int(mean.argmin())
    prior = 2 * (_PRIOR_SPREAD**2 - _kernel(scaled[[best]], scaled)[0])
    variance = prior - ((explained - explained[:, [best]]) ** 2).sum(axis=0)
    residuals = noise.diagonal() * (whitened @ inverse)
    r2 = 1 - float(np.mean(residuals**2) / (np.var(y) + 1e-12))
    return Surface(mean, np.sqrt(np.maximum(variance, 0)), best, max(r2, 0.0))


def _kernel(first: Array, second: Array) -> Array:
    squared = (first[:, :1] - second[:, 0]) ** 2 + (first[:, 1:] - second[:, 1]) ** 2
    broad = np.exp(-squared / 2)
    fine = ((broad**2) ** 2) ** 2
    return np.asarray(_PRIOR_SPREAD**2 * ((1 - _FINE_SHARE) * broad + _FINE_SHARE * fine))
