"""DRAG: where the difference of two sequences crosses zero."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from qubitune.tasks.analysis.fitting.refine import Refined, Terms, noise_colour, refine
from qubitune.tasks.analysis.fitting.separable import Derivatives, Fit, Model, significance
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, StandardForm
from qubitune.tasks.analysis.result import FitStatus, Quantity

# As a share of the sweep.
MAX_CROSSING_ERROR = 0.02
_MAX_DEGREE = 7


def _linear(x: Array, _: Array) -> tuple[Array, Derivatives]:
    return x, lambda _: x[:, :0]


_LINEAR = Model(_linear, [], [])


def _degree(terms: Terms) -> int:
    return int(terms[-1]) if terms else 1


class _Polynomials:
    """In a variable from -1 to 1. A term is a degree, which brings all the lower ones."""

    def __init__(self, sweep: StandardForm) -> None:
        self.sweep = sweep
        self.powers = np.vander(2 * sweep.t - 1, _MAX_DEGREE + 1, increasing=True).T

    def design(self, terms: Terms) -> tuple[Model, Array]:
        return _LINEAR, self.powers[: _degree(terms) + 1]

    def start(self, terms: Terms, simpler: Fit | None) -> Steps[list[float]]:
        yield from ()
        return []

    def odds(self, fit: Fit) -> Mapping[str, float]:
        return {"2": 3.0, "3": 2.0}

    def probes(self, terms: Terms, fit: Fit) -> Mapping[str, Array]:
        # Two degrees ahead, since a symmetric curve has no use for every other one.
        degree = _degree(terms)
        highest = min(degree + 2, _MAX_DEGREE, len(self.sweep.t) // 3)
        return {str(n): _typical(n) * self.powers[n] for n in range(degree + 1, highest + 1)}


def _typical(degree: int) -> float:
    return 0.1 * degree


def _value_and_slope(coefficients: list[float], u: float) -> tuple[float, float]:
    value = slope = 0.0
    for coefficient in reversed(coefficients):
        value, slope = value * u + coefficient, slope * u + value
    return value, slope


def _root(fit: Fit, zero: float, u: float) -> tuple[float, float]:
    """Newton's method from `u`; the root and the slope there."""
    slope = 1.0
    for _ in range(5):
        value, slope = _value_and_slope(fit.coefficients, u)
        slope = slope or 1e-12
        u = min(max(u - (value - zero) / slope, -20.0), 20.0)
    return u, slope


def judge_crossing(trace: RawTrace) -> Steps[Assessment]:
    found = yield from refine(trace, _Polynomials)
    return found.shown_in(_judge(found))


def _judge(found: Refined) -> Assessment:
    sweep, fit = found.sweep, found.fit
    signal = (sweep.energy - fit.rss) / noise_colour(found.correlation)
    if significance(signal, _degree(found.terms), fit.variance, fit.dof) < min(4, fit.dof**0.5 + 1):
        reason = "The signal does not change with the swept value by more than its noise."
        return Assessment(FitStatus.NO_SIGNAL, reason, _about(sweep, 0.5, 1.5))
    zero = -sweep.level / sweep.scale
    curve = fit.curve - zero
    above = curve > 0
    changes = np.flatnonzero(above[1:] != above[:-1]).tolist()
    if not changes:
        nearer = -1.0 if abs(curve[0]) < abs(curve[-1]) else 1.0
        value, slope = _value_and_slope(fit.coefficients, nearer)
        beyond = nearer - min(max((value - zero) / (slope or 1e-12), -6.0), 6.0)
        reason = "The signal does not cross zero within the sweep."
        return Assessment(FitStatus.OUT_OF_RANGE, reason, _about(sweep, (beyond + 1) / 2, 0.75))
    places = [float(sweep.t[index] + sweep.t[index + 1]) / 2 for index in changes]
    nearest = min(places, key=lambda t: abs(sweep.start + t * sweep.span))
    guess = 2 * nearest - 1
    u, slope = _root(fit, zero, guess)
    u, error = found.estimate(
        u,
        {n: -(u**n) / slope for n in range(len(fit.coefficients))},
        direct={d.term: -_typical(int(d.term)) * u ** int(d.term) / slope for d in found.doubts},
        of_rival=lambda _, rival: _root(rival, zero, guess)[0],
    )
    place, error = (u + 1) / 2, error / 2
    if len(places) > 1:
        gap = min(b - a for a, b in pairwise(places))
        reason = f"The signal crosses zero {len(places)} times."
        judgement = Assessment(FitStatus.SEVERAL_PEAKS, reason, _about(sweep, nearest, gap / 2))
    elif found.misfit > 0.03 or sweep.leaves_a_line:
        judgement = Assessment(FitStatus.POOR_FIT, "The signal does not follow a smooth curve.")
    elif not error < place < 1 - error:
        reason = "The crossing is at the edge of the sweep."
        judgement = Assessment(FitStatus.OUT_OF_RANGE, reason, _about(sweep, place, 0.5))
    elif not error <= MAX_CROSSING_ERROR:
        reason = f"The crossing is known only to within {error * sweep.span:.2g}."
        judgement = Assessment(FitStatus.LOW_SNR, reason, _about(sweep, place, 1.0))
    else:
        judgement = Assessment(FitStatus.SUCCESS, "The signal crosses zero once.")
    good = judgement.status is FitStatus.SUCCESS
    why = "" if good else judgement.reason
    unit = 2 * sweep.scale / sweep.span
    slope_error = fit.error_of([n * u ** max(n - 1, 0) for n in range(len(fit.coefficients))])
    judgement.quantities = {
        "crossing": Quantity(sweep.start + place * sweep.span, error * sweep.span, "", good, why),
        "slope": Quantity(slope * unit, slope_error * unit, "", good, why),
    }
    return judgement


def _about(sweep: StandardForm, t: float, reach: float) -> tuple[float, float]:
    return sweep.start + (t - reach) * sweep.span, sweep.start + (t + reach) * sweep.span
