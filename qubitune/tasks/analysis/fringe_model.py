"""A wave in time, under an envelope."""

import math
from collections.abc import Mapping

from qubitune.tasks.analysis.fitting.periodogram import DAMPED, strongest_tone
from qubitune.tasks.analysis.fitting.refine import Terms
from qubitune.tasks.analysis.fitting.separable import Fit
from qubitune.tasks.analysis.fitting.stacking import Steps
from qubitune.tasks.analysis.fitting.standard_form import StandardForm
from qubitune.tasks.analysis.waves import (
    Waves,
)


class FringeModel(Waves):
    """The envelope is exp(-rate u - gaussian u^2), where u is the time in windows: relaxation
    and quasi-static noise."""

    def __init__(self, sweep: StandardForm) -> None:
        t = sweep.t
        super().__init__(sweep, [-t], {"gaussian": -t * (t + 2 * sweep.lead)})

    def first_guess(self) -> Steps[list[float]]:
        sweep = self.sweep
        tone = yield from strongest_tone(sweep, sweep.y * sweep.trace.weights, DAMPED)
        return [tone.omega, tone.rate]

    def odds(self, fit: Fit) -> Mapping[str, float]:
        return {"gaussian": 3.0, "drift": 2.0, "bend": 0.3}

    def typical_size(self, term: str, fit: Fit) -> float:
        return typical_gaussian(fit)


def typical_gaussian(fit: Fit) -> float:
    rate = abs(fit.parameters[1])
    return 0.7 * rate * max(rate, 1.0)


def decay_rate(terms: Terms, fit: Fit) -> float:
    """The inverse of the 1/e time, in windows."""
    rate = fit.parameters[1]
    if "gaussian" not in terms:
        return rate
    return (rate + math.sqrt(max(rate * rate + 4 * fit.parameters[2], 0.0))) / 2
