"""A fringe that is faster than its sampling shows as a slower one."""

import math

import numpy as np

from qubitune.tasks.analysis.fitting.refine import Refined
from qubitune.tasks.analysis.fitting.separable import inverse_gram
from qubitune.tasks.analysis.fitting.standard_form import Assessment
from qubitune.tasks.analysis.models import fringe
from qubitune.tasks.analysis.result import Verdict

# In chi-squared: the odds are then about 400 to one.
_SETTLED = 12.0
_MIRRORS = np.array([-1, 1, -1, 1])
_SAMPLINGS = np.array([1, 1, 2, 2])


def check_aliases(found: Refined, judgement: Assessment) -> Assessment:
    """Uneven steps tell a frequency from its aliases. Even ones cannot, and the result says so."""
    sweep, fit = found.sweep, found.fit
    sampling = math.tau / sweep.step
    gain = 0.0
    if not sweep.evenly_spaced:
        # Points that jitter about a grid, or leave gaps in one, have the aliases of that grid.
        grids = np.array([math.tau * (len(sweep.t) - 1), sampling])
        grid = grids[np.abs(fringe(np.outer(grids, sweep.t), 0.0).sum(axis=1)).argmax()].item()
        omegas = np.append(0.0, _SAMPLINGS * grid) + np.append(1, _MIRRORS) * fit.parameters[0]
        envelope = np.hypot(*fit.basis[:2])
        waves = fringe(np.outer(omegas, sweep.t), 0.0) * envelope
        baseline = np.tile(fit.basis[2:], (len(omegas), 1, 1))
        rows = np.hstack((waves.real[:, None], waves.imag[:, None], baseline)) * sweep.trace.weights
        overlaps = rows @ (sweep.y * sweep.trace.weights)[:, None]
        own, *others = (overlaps.mT @ inverse_gram(rows) @ overlaps).ravel().tolist()
        gain = (max(others) - own) / fit.variance
        if gain > _SETTLED:
            omega = float(omegas[1 + np.argmax(others)])
            reason = f"The fringe is too fast for these steps: {omega * sweep.to_mhz:.4g} MHz."
            return Assessment(Verdict.UNDERSAMPLED, reason, sweep.window(grid / (4 * omega)))
    if gain > -_SETTLED:
        judgement.caveat = (
            f"This holds if the frequency is under {sampling / 2 * sweep.to_mhz:.4g} MHz: these "
            f"steps cannot tell it from {(sampling - fit.parameters[0]) * sweep.to_mhz:.4g} MHz."
        )
    return judgement
