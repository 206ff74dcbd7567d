"""Finds lines of a known shape in one row of a map of frequency against bias."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# A row has a few dozen places for a line, and noise must pass in none of a map's rows.
_LEAST_SIGMAS = 5.0
# Of the strongest line. A flaw in its shape leaves less.
_LEAST_SHARE = 0.17
_PLACES_A_WIDTH = 50
# A centre's error, in widths over the line's significance.
_ERROR_WIDTHS = 0.6


class Peak(NamedTuple):
    ghz: float
    error_ghz: float
    sigmas: float


def find_peaks(
    frequency_ghz: Array,
    signal: NDArray[Any],
    noise: float,
    shape: Callable[[Array], Array],
    width_ghz: float,
    *,
    most: int = 1,
    degree: int = 1,
) -> list[Peak]:
    """The strongest first, on a background that is a polynomial of that `degree`.

    `shape` is of the distance from a centre. The signal is real or complex, and a line may
    change it in any direction.
    """
    x = frequency_ghz - frequency_ghz[0]
    places = np.linspace(0, x[-1], math.ceil(_PLACES_A_WIDTH * x[-1] / width_ghz) + 1)
    shapes, known = shape(x - places[:, None]), list(np.vander(2 * x / x[-1] - 1, degree + 1).T)
    is_free, peaks = np.ones(len(places), dtype=bool), list[Peak]()
    while len(peaks) < most:
        basis = np.linalg.qr(np.transpose(known))[0]
        own = shapes - shapes @ basis @ basis.T
        overlaps = own @ signal / (np.linalg.norm(own, axis=1) + 1e-12) / noise
        sigmas = is_free * np.abs(overlaps)
        best = int(sigmas.argmax())
        if sigmas[best] < max(_LEAST_SIGMAS, _LEAST_SHARE * peaks[0].sigmas if peaks else 0.0):
            break
        error_ghz = _ERROR_WIDTHS * width_ghz / sigmas[best]
        peaks.append(Peak(*map(float, (frequency_ghz[0] + places[best], error_ghz, sigmas[best]))))
        known.append(shapes[best])
        is_free &= np.abs(places - places[best]) > width_ghz
    # The flank of a line that lies outside the row passes for one at its end.
    margin_ghz = width_ghz / 4
    return [each for each in peaks if margin_ghz < each.ghz - frequency_ghz[0] < x[-1] - margin_ghz]
