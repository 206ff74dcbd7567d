"""Tests whether the fringes could come from two lines, as a defect or charge noise makes.

A fit of one frequency then locks on to the stronger line, and can look good. So a frequency is
believed only once the data rules out every pair of lines whose mean lies well away from it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import fit_separable, models

Array = NDArray[np.float64]

# A mean this far off would use up most of the 50 kHz that a frequency may err by.
_HARMFUL_OFFSET_MHZ = 0.04
# A weaker line leaves the stronger one a fair answer.
_WEAKEST_SHARE = 0.25
# Lines further apart already beat in CheckRabi.
_WIDEST_SPLITTING_MHZ = 6.0
# Lines far enough apart to matter have beaten several times by then.
_LONGEST_US = 15.0
_SHARES = (_WEAKEST_SHARE, 0.45)
# The beat hastens the first fall of the envelope, so each line may live longer than it shows.
_LONGER_LIVES = np.array([1.0, 1.7, 3.0, 8.0])
# Two warm neighbours with much the same ZZ.
_FAINT_SHARE = 0.12
CLEAR_LEAD = 12.0
"""In chi-squared. With this lead, one line is believed."""
SEARCH_POWER = 1.4
"""An envelope between exponential and Gaussian, which is near enough to either."""


def lead_of_one_line(
    times_us: Array,
    phases_rad: Array,
    swell: NDArray[np.complex128],
    y: Array,
    sigma: Array,
    decay_us: float,
) -> float:
    """The chi-squared of the best harmful pair, less that of one line. Negative favours the pair.

    `phases_rad` is each point's phase according to the fit of one line, and `swell` the factor of
    a harmless beat that the fit found in it.
    """
    early = times_us <= max(_LONGEST_US, np.median(times_us))
    times_us, phases_rad, y, sigma = (each[early] for each in (times_us, phases_rad, y, sigma))
    turn = 2j * np.pi * times_us

    def lines(mean: float, log_decay: float, splitting: float = 0, share: float = 0) -> list[Array]:
        wave = np.exp(turn * (mean - share * splitting) + 1j * phases_rad)
        wave *= 1 - share + share * np.exp(turn * splitting) if share else swell[early]
        wave *= models.decay(times_us / math.exp(log_decay), SEARCH_POWER)
        return [wave.real, wave.imag]

    log_decay = math.log(decay_us)
    lower, upper = log_decay - 2, log_decay + 5
    one = fit_separable(
        lines,
        y,
        [1e-4, log_decay],
        sigma=sigma,
        lower=[-1, lower],
        upper=[1, upper],
    )
    signal = y / sigma**2 * np.exp(1j * phases_rad)
    pairs = []
    for start in _likeliest_pairs(times_us, signal, sigma**-2, decay_us):
        means = sorted(math.copysign(end, start[0]) for end in (_HARMFUL_OFFSET_MHZ, math.inf))
        pair = fit_separable(
            lines,
            y,
            start,
            sigma=sigma,
            lower=[means[0], lower, -math.inf, _WEAKEST_SHARE],
            upper=[means[1], upper, math.inf, 1 - _WEAKEST_SHARE],
        )
        pairs.append(pair)
    pair = min(pairs, key=lambda each: each.rss)
    if pair.rss - one.rss >= CLEAR_LEAD:
        return pair.rss - one.rss

    def with_side_line(
        main: float, log_decay: float, splitting: float, share: float
    ) -> list[Array]:
        return lines(main + share * splitting, log_decay, splitting, share)

    # What the pair has found may be only the side line of a warm neighbour.
    faint = fit_separable(
        with_side_line,
        y,
        [*one.parameters, pair.parameters[2], _FAINT_SHARE / 2],
        sigma=sigma,
        lower=[-1, lower, -math.inf, 1e-3],
        upper=[1, upper, math.inf, _FAINT_SHARE],
    )
    return pair.rss - min(one.rss, faint.rss)


def _likeliest_pairs(
    times_us: Array, signal: NDArray[np.complex128], weights: Array, decay_us: float
) -> list[list[float]]:
    """The best mean, log decay, splitting and share on a grid, with the mean on either side."""
    span_us = min(float(times_us.max()), 3 * decay_us, _LONGEST_US)
    splittings = np.arange(-_WIDEST_SPLITTING_MHZ, _WIDEST_SPLITTING_MHZ, 0.2 / span_us)
    strong_mhz, decays_us = (
        each.ravel()
        for each in np.meshgrid(
            np.linspace(-0.15, 0.15, 7) / min(decay_us, span_us), decay_us * _LONGER_LIVES
        )
    )
    heights = models.decay(times_us / decays_us[:, None], SEARCH_POWER)
    strong = heights * signal * np.exp(2j * np.pi * np.outer(strong_mhz, times_us))
    beats = (2 * np.pi * np.outer(times_us, splittings)).astype(np.float32)
    cosines = np.cos(beats)
    weak = strong.astype(np.complex64) @ (cosines + 1j * np.sin(beats))
    power = (heights**2 * weights).astype(np.float32)
    whole, shared = power.sum(axis=1, keepdims=True), power @ cosines

    best = {side: (-1.0, [0.0]) for side in (-1, 1)}
    for share in _SHARES:
        overlap = np.abs((1 - share) * strong.sum(axis=1, keepdims=True) + share * weak)
        scores = overlap**2 / (whole - 2 * share * (1 - share) * (whole - shared) + 1e-30)
        means = strong_mhz[:, None] + share * splittings
        for side in best:
            allowed = np.where(side * means >= _HARMFUL_OFFSET_MHZ, scores, 0.0)
            row, column = np.unravel_index(allowed.argmax(), allowed.shape)
            mean = side * max(side * means[row, column], _HARMFUL_OFFSET_MHZ)
            start = [mean, math.log(decays_us[row]), splittings[column], share]
            best[side] = max(best[side], (float(allowed[row, column]), start))
    return [start for _, start in best.values()]
