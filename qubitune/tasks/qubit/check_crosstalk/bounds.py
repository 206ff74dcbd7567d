"""Upper bounds from noisy angles."""

import math

import numpy as np
from numpy.typing import NDArray

MARGIN_SIGMAS = 3.0
"""Added to every estimate."""
SEEN_SIGMAS = 4.5
"""An effect this far above its noise is there."""


def slowest_rate(
    exposures: NDArray[np.float64], most_rad: NDArray[np.float64], period_rad: float
) -> float:
    """An upper bound on a rate, from bounds on the angles that it gives over rising exposures.

    An angle looks the same as the period less itself. So a longer exposure counts only if the
    shorter ones rule that out. Infinite if even the first angle may be half of the period.
    """
    if most_rad[0] >= period_rad / 2:
        return math.inf
    bound = most_rad[0] / exposures[0]
    for exposure, angle_rad in zip(exposures[1:], most_rad[1:], strict=True):
        if bound * exposure < period_rad - angle_rad:
            bound = min(bound, angle_rad / exposure)
    return float(bound)
