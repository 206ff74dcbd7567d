"""A fringe that is faster than its sampling shows as a slower one."""

import math

import numpy as np

from qubitune.tasks.analysis.fitting.periodogram import DAMPED, strongest_tone
from qubitune.tasks.analysis.fitting.refine import Refined
from qubitune.tasks.analysis.fitting.separable import inverse_gram
from qubitune.tasks.analysis.fitting.stacking import Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment
from qubitune.tasks.analysis.models import fringe
from qubitune.tasks.analysis.result import FitStatus

# In chi-squared: the odds are then about 400 to one.
_SETTLED = 12.0
# The frequency itself, and its mirror images about the first two multiples of the sampling rate.
_SAMPLINGS, _MIRRORS = np.array([[0, 1, 1, 2, 2], [1, -1, 1, -1, 1]])
# Of the trace's energy. On very uneven steps, a fast fringe looks like a noisy slow one.
_NOISY = 0.1


def check_aliases(found: Refined, judgement: Assessment) -> Steps[Assessment]:
    """Uneven steps tell a frequency from its aliases. Even ones cannot, and the result says so."""
    sweep, fit = found.sweep, found.fit
    sampling, lead = math.tau / sweep.step, 0.0
    if not sweep.evenly_spaced:
        omega, gain = _best_alias(found)
        if fit.rss > _NOISY * sweep.energy and judgement.status is FitStatus.SUCCESS:
            tone = yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, DAMPED[:2], 3)
            beyond = tone.gain - (sweep.energy - fit.rss)
            if tone.omega > sampling / 2 and beyond > max(gain, 0.0):
                omega, gain = tone.omega, beyond
        lead = gain / max(fit.variance - max(gain, 0.0) / fit.dof, sweep.least_variance)
        if lead > _SETTLED / 2:
            reason = f"The fringe is too fast for these steps: {omega * sweep.to_mhz:.4g} MHz."
            return Assessment(FitStatus.UNDERSAMPLED, reason, sweep.window(sampling / (4 * omega)))
    if lead > -_SETTLED:
        judgement.caveat = (
            f"This holds if the frequency is under {sampling / 2 * sweep.to_mhz:.4g} MHz: these "
            f"steps cannot tell it from {(sampling - fit.parameters[0]) * sweep.to_mhz:.4g} MHz."
        )
    return judgement


def _best_alias(found: Refined) -> tuple[float, float]:
    """Its angular frequency, and what it would gain in the sum of squares."""
    sweep, fit = found.sweep, found.fit
    # Points that jitter about a grid, or leave gaps in one, have the aliases of that grid.
    grids = math.tau * np.array([len(sweep.t) - 1, 1 / sweep.step])
    grid = grids[np.abs(fringe(np.outer(grids, sweep.t), 0.0).sum(axis=1)).argmax()]
    omegas = _SAMPLINGS * grid + _MIRRORS * fit.parameters[0]
    waves = fringe(np.outer(omegas, sweep.t), 0.0) * np.hypot(*fit.basis[:2])
    baseline = np.tile(fit.basis[2:], (len(omegas), 1, 1))
    rows = np.hstack((waves.real[:, None], waves.imag[:, None], baseline)) * sweep.trace.weights
    overlaps = rows @ (sweep.y * sweep.trace.weights)[:, None]
    own, *others = (overlaps.mT @ inverse_gram(rows) @ overlaps).ravel().tolist()
    return float(omegas[1 + np.argmax(others)]), max(others) - own
