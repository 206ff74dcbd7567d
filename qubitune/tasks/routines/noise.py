"""The noise that averaged shots must show, and what a fit's residuals mean beside it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Fit

MISFIT_SIGMAS = 4.5
"""Residuals this far above the noise mean that the model is wrong."""
SIGNAL_SIGMAS = 8.0
"""A search over many models finds less than this in pure noise."""


class ShotNoise(NamedTuple):
    sigma: float = 0.0
    """The amplifier's, in one shot."""
    swing: float = 0.0
    """The distance between the two states."""


def shot_noise(across: NDArray[np.float64], swing: float, shots: int) -> ShotNoise:
    """From the scatter of averaged points across the signal's axis."""
    return ShotNoise(float(np.std(across)) * math.sqrt(shots), abs(swing))


def point_variance(
    across: NDArray[np.float64], swing: float, excited: NDArray[np.float64] | float, shots: int
) -> NDArray[np.float64]:
    """Amplifier noise, which shows alone `across` the signal's axis, plus the randomness of
    finding the qubit excited. `swing` is the distance between the two states."""
    share = np.clip(excited, 0.03, 0.97)
    return np.asarray(np.var(across) + swing**2 * share * (1 - share) / shots + 1e-300)


def odds(r2: float) -> float:
    """The signal's variance over the noise's, which grows with the shots."""
    return r2 / (1 - r2)


def excess_sigmas(chi_squared: float, dof: int) -> float:
    """How far chi-squared lies above what chance gives, by Wilson and Hilferty's cube root.

    The exact tail underflows for the strong signals that this must still rank.
    """
    spread = 2 / (9 * max(dof, 1))
    return float(((chi_squared / max(dof, 1)) ** (1 / 3) - 1 + spread) / math.sqrt(spread))


def misfit(fit: Fit) -> float:
    """The excess of a fit with known noise, in sigmas, allowing for the model to be 3 % off."""
    signal_squared = float(np.sum((np.asarray(fit.coefficients) @ _weighted_basis(fit)) ** 2))
    return excess_sigmas(fit.rss / (1 + 0.03**2 * signal_squared / len(fit.residuals)), fit.dof)


def errors_of(fit: Fit) -> list[float]:
    """Errors from the known noise, widened only if the residuals exceed it beyond chance."""
    if misfit(fit) > 1.5:
        return fit.errors
    return [error / math.sqrt(fit.variance) for error in fit.errors]


def _weighted_basis(fit: Fit) -> NDArray[np.float64]:
    return fit.jacobian[: len(fit.coefficients)]
