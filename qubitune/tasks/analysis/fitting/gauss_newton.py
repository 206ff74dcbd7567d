"""Least squares for models that take a whole stack of guesses in one call."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def least_squares(
    residuals: Callable[[Array], Array], start: Array, scales: Array, steps: int = 6
) -> tuple[Array, Array]:
    """Gauss-Newton on a stack of problems at once, which gives their solutions and covariances.

    Unknowns and residuals are last axes. No step is longer than a few `scales`.
    """
    nudges = 1e-4 * np.vstack((np.zeros(len(scales)), np.diag(scales)))
    nudges = nudges.reshape(len(nudges), *[1] * (start.ndim - 1), -1)
    solution = start
    for _ in range(steps):
        values = residuals(solution + nudges)
        slopes = np.moveaxis(values[1:] - values[0], 0, -2) / 1e-4
        inverse = np.linalg.pinv(slopes @ slopes.mT, hermitian=True)
        step = (inverse @ slopes @ values[0][..., None])[..., 0]
        solution = solution - scales * step / np.maximum(np.abs(step).max(-1, keepdims=True) / 2, 1)
        if np.abs(step).max() < 1e-3:
            break
    return solution, inverse * np.outer(scales, scales)


def damped_least_squares(
    residuals: Callable[[Array], Array], start: Array, scales: Array, steps: int = 16
) -> Array:
    """The same solutions by Levenberg-Marquardt, which never climbs out of a narrow valley."""
    nudges = 1e-4 * np.diag(scales).reshape(len(scales), *[1] * (start.ndim - 1), -1)
    solution, values = start, residuals(start)
    damping = 0.1 * (values**2).sum(axis=-1)[..., None, None] + 1e-9
    for _ in range(steps):
        slopes = np.moveaxis(residuals(solution + nudges) - values, 0, -2) / 1e-4
        curvature = slopes @ slopes.mT + damping * np.eye(len(scales))
        tried = solution - scales * np.linalg.solve(curvature, slopes @ values[..., None])[..., 0]
        new_values = residuals(tried)
        is_lower = ((new_values**2).sum(axis=-1) < (values**2).sum(axis=-1))[..., None]
        solution = np.where(is_lower, tried, solution)
        values = np.where(is_lower, new_values, values)
        damping = damping * np.where(is_lower, 0.3, 5.0)[..., None]
    return solution
