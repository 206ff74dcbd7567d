"""Fringes from two close lines, between which charge parity moves the qubit.

They are those of the mean frequency, times `cos(π · splitting · t)`. Until that changes sign, it
cannot be told from the Gaussian decay of slow noise. So T2* includes it: it is the time at which
the whole envelope first falls to 1/e.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Fit, fit_separable, models
from qubitune.tasks.qubit.check_ramsey.second_line import SEARCH_POWER
from qubitune.tasks.routines.contrast import Contrast
from qubitune.tasks.routines.noise import errors_of
from qubitune.tasks.task import Estimate

Array = NDArray[np.float64]

WIDEST_SPLITTING_MHZ = 0.055
"""Lines further apart leave too little of the 50 kHz that a frequency may err by."""

# Of the height. The side lines of warm neighbours take about this off it early on, which no
# parameter of the beat follows.
_SIDE_LINES = 0.05


class Beat(NamedTuple):
    splitting_mhz: Estimate
    imbalance: Estimate
    """The difference of the two weights. Charge parity has none, but a defect may."""
    t2_star: Estimate
    """The logarithm of the time in ns."""
    fit: Fit
    """Of lines no further apart than is harmless, whatever the estimates above say. It has the mean
    detuning in MHz, the logarithm of the decay time in us, the splitting and the imbalance."""


def swell(splitting_mhz: float, times_us: Array, imbalance: float) -> NDArray[np.complex128]:
    """The beat's factor on the fringes of the mean frequency."""
    angle = np.pi * splitting_mhz * times_us
    return np.asarray(
        (np.cos(angle) + 1j * imbalance * np.sin(angle)) * np.exp(-1j * imbalance * angle)
    )


def splittings_to_try(longest_us: float) -> Array:
    """Those whose beat changes sign within the sweep."""
    return np.arange(WIDEST_SPLITTING_MHZ, 0.55 / longest_us, -0.2 / longest_us)


def fit_beat(
    data: Contrast, times_us: Array, known_rad: Array, way: int, start: list[float]
) -> Beat:
    """`start` is a detuning, the logarithm of each line's decay time in us, and a splitting."""

    def pair(detuning: float, log_decay: float, splitting: float, imbalance: float) -> list[Array]:
        phase_rad = known_rad + way * 2 * np.pi * detuning * times_us
        wave = models.fringe(phase_rad, times_us / math.exp(log_decay), SEARCH_POWER)
        wave *= swell(splitting, times_us, imbalance)
        return [wave.real, wave.imag]

    longest_us = float(times_us.max())

    def fit_within(widest_mhz: float, starts: list[list[float]]) -> Fit:
        lower = [-math.inf, math.log(longest_us) - 4, 0.5 / longest_us, -0.5]
        upper = [math.inf, math.log(longest_us) + 2, widest_mhz, 0.5]
        return fit_separable(pair, data.y, starts, sigma=data.sigma, lower=lower, upper=upper)

    free = fit = fit_within(WIDEST_SPLITTING_MHZ, [[*start, each] for each in (-0.05, 0.05)])
    if fit.parameters[2] >= WIDEST_SPLITTING_MHZ:
        # Lines that are held too close beat too slowly, and T2* would come out long.
        free = fit_within(2 * WIDEST_SPLITTING_MHZ, [fit.parameters])
    _, _, splitting_mhz, imbalance = map(Estimate, free.parameters, errors_of(free))
    return Beat(splitting_mhz, imbalance, _t2_star(free, longest_us), fit)


def _t2_star(fit: Fit, longest_us: float) -> Estimate:
    times_us = np.geomspace(0.01, 8, 500) * longest_us

    def fall(parameters: Array, level: float = 1.0) -> float:
        _, log_decay, splitting, imbalance = parameters
        height = np.abs(swell(splitting, times_us, imbalance)) + 1e-9
        lost = (times_us / math.exp(log_decay)) ** SEARCH_POWER - np.log(height)
        return float(np.interp(level, np.maximum.accumulate(lost), np.log(1e3 * times_us)))

    # Steps of a whole sigma, since an uneven beat may only just dip below 1/e.
    at, sigmas = np.array(fit.parameters), np.clip(fit.errors, 1e-9, [1, 1, 0.01, 0.3])
    slopes = [(fall(at + step) - fall(at - step)) / (2 * step.sum()) for step in np.diag(sigmas)]
    unmodelled = fall(at) - fall(at, 1 - _SIDE_LINES)
    return Estimate(fall(at), math.hypot(fit.error_of([0, 0, *slopes]), unmodelled))
