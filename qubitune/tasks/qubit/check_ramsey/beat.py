"""Fringes from two lines of equal weight, between which charge parity moves the qubit.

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


class Beat(NamedTuple):
    splitting_mhz: Estimate
    t2_star: Estimate
    """The logarithm of the time in ns."""
    fit: Fit
    """Its first parameter is the mean detuning in MHz."""


def swell(splitting_mhz: Array | float, times_us: Array) -> Array:
    """The beat's factor, with a row for each splitting if there are several."""
    return np.asarray(np.cos(np.pi * np.multiply.outer(splitting_mhz, times_us)))


def splittings_to_try(longest_us: float) -> Array:
    """Those whose beat changes sign within the sweep."""
    return np.arange(WIDEST_SPLITTING_MHZ, 0.55 / longest_us, -0.2 / longest_us)


def fit_beat(
    data: Contrast, times_us: Array, known_rad: Array, way: int, start: list[float]
) -> Beat:
    """`start` is a detuning, the logarithm of each line's decay time in us, and a splitting."""

    def pair(detuning: float, log_decay: float, splitting: float) -> list[Array]:
        phase_rad = known_rad + way * 2 * np.pi * detuning * times_us
        wave = models.fringe(phase_rad, times_us / math.exp(log_decay), SEARCH_POWER)
        wave *= swell(splitting, times_us)
        return [wave.real, wave.imag]

    longest_us = float(times_us.max())
    fit = fit_separable(
        pair,
        data.y,
        start,
        sigma=data.sigma,
        lower=[-math.inf, math.log(longest_us) - 4, 0.5 / longest_us],
        upper=[math.inf, math.log(longest_us) + 2, WIDEST_SPLITTING_MHZ],
    )
    return Beat(Estimate(fit.parameters[2], errors_of(fit)[2]), _t2_star(fit), fit)


def _t2_star(fit: Fit) -> Estimate:
    _, log_decay, splitting = fit.parameters
    angles = np.geomspace(1e-3, 1.2, 400)
    decayed = (angles / (np.pi * splitting * math.exp(log_decay))) ** SEARCH_POWER
    angle = float(np.interp(1, decayed - np.log(np.cos(angles)), angles))
    # The shares of the envelope's slope there that come of each line's decay, and of the beat.
    own, beat = SEARCH_POWER * (1 + math.log(math.cos(angle))), angle * math.tan(angle)
    gradient = np.array([0, 0, 0, own, -beat / splitting]) / (own + beat)
    return Estimate(math.log(1e3 * angle / (np.pi * splitting)), fit.error_of(gradient))
