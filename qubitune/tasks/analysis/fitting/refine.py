"""Grows a model by the terms that the data asks for, and leaves out glitches.

Each term that a real trace might hold (a drift, another shape of envelope) is first tried in
linear approximation, which costs no fit. One that the data clearly wants is fitted. Those left in
doubt are averaged over, by their odds, so that an error covers the choice of model too.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.separable import Fit, Model
from qubitune.tasks.analysis.fitting.stacking import Array, Kernel, Steps
from qubitune.tasks.analysis.fitting.standard_form import (
    Assessment,
    RawTrace,
    StandardForm,
    standardise,
)

Terms = tuple[str, ...]

_PRIOR_ODDS = 0.1
_LOG_ODDS_TO_ADOPT = 1.0
_GLITCH_SIGMAS = 4.5
# In median steps between residuals, and as a share of the largest excursion.
_JUMP_STEPS, _LEAST_JUMP = 5.5, 0.08
# The 75th percentile of the square of a unit normal.
_UPPER_QUARTILE = 1.323


class Family(Protocol):
    """A plain model of one sweep and its optional terms."""

    def design(self, terms: Terms) -> tuple[Model, NDArray[Any]]:
        """The model with these terms, and its rows of x."""

    def start(self, terms: Terms, simpler: Fit | None) -> Steps[list[float]]:
        """`simpler` is the fit without the last term."""

    def probes(self, terms: Terms, fit: Fit) -> Mapping[str, Array]:
        """What each term not yet taken would add to the curve, at its typical size."""

    def odds(self, fit: Fit) -> Mapping[str, float]:
        """How much likelier than usual a term is, before the residuals are looked at."""


class Doubt(NamedTuple):
    term: str
    log_odds: float
    gain: float
    """In the sum of squares."""
    size: float
    """The likeliest, in typical sizes."""
    size_variance: float
    coupling: list[float]
    """How much of the term each coefficient and parameter absorbs."""

    def lever(self, gradient: Mapping[int, float]) -> float:
        """How far one typical size of the term would move a value with that gradient."""
        return -sum([slope * self.coupling[index] for index, slope in gradient.items()])

    def if_always_there(self, share: float) -> tuple[float, float]:
        """The size and its variance, were the term certain, at that share of its typical size."""
        variance = 1 / (1 / self.size_variance - 1 + 1 / share**2)
        return self.size / self.size_variance * variance, variance


@dataclass(slots=True)
class Refined:
    sweep: StandardForm
    fit: Fit
    plain: Fit
    """Without any term."""
    terms: Terms
    doubts: list[Doubt]
    rivals: list[tuple[float, Terms, Fit]]
    """Other models that were fitted, with their odds against this one."""
    correlation: float
    """Between neighbouring residuals; zero unless beyond chance."""
    family_of: Callable[[StandardForm], Family]

    def curve_at(self, x: Array) -> Array:
        model, rows = self.family_of(self.sweep.at(x)).design(self.terms)
        return self.sweep.in_signal(model.curve(rows, self.fit))

    def shown_in(self, judgement: Assessment) -> Assessment:
        judgement.sweep, judgement.fit, judgement.model = self.sweep, self.fit, self.curve_at
        return judgement

    @property
    def misfit(self) -> float:
        """The energy of the structure left in the residuals, as a share of the signal's."""
        return self.correlation * self.fit.rss / max(self.sweep.energy - self.fit.rss, 1e-12)

    @property
    def jump_at(self) -> float | None:
        """The `x` at which the baseline steps, as when an amplifier changes its gain."""
        if not self.correlation or self.fit.dof < 12:
            return None
        kept = self.sweep.trace.weights > 0
        residuals = self.fit.residuals[kept]
        steps = np.abs(residuals[1:] - residuals[:-1])
        # After a glitch the signal comes back, so it makes no step between points further apart.
        lasting = np.minimum(steps[1:-1], np.abs(residuals[3:] - residuals[:-3]))
        index = int(lasting.argmax())
        if not lasting[index] > _LEAST_JUMP:
            return None
        # Noise may vary along the sweep.
        usual = max(np.median(steps), np.median(steps[max(index - 6, 0) : index + 9]))
        is_jump = lasting[index] > _JUMP_STEPS * usual
        return float(self.sweep.trace.x[kept][index + 2]) if is_jump else None

    def estimate(
        self,
        value: float,
        gradient: Mapping[int, float],
        *,
        direct: Mapping[str, float] | None = None,
        of_rival: Callable[[Terms, Fit], float] | None = None,
        turn: float = 0.0,
        noise_variance: float | None = None,
    ) -> tuple[float, float]:
        """A value and its error over all the models in doubt.

        `gradient` is in the fit's coefficients and parameters, by index; `direct` is in the sizes
        of terms. `turn` is the signal's phase advance from point to point: correlated noise
        matters only as far as it shares that frequency. `noise_variance` replaces the fit's own.
        """
        fit, slopes = self.fit, gradient.items()
        entry = fit.inverse.item
        variance = fit.variance * sum(a * b * entry(i, j) for i, a in slopes for j, b in slopes)
        if not variance >= 0:
            return value, math.inf
        variance = noise_variance or variance * student_factor(fit.dof) ** 2
        variance *= noise_colour(self.correlation, turn)
        total, first, second = 1.0, 0.0, 0.0
        for doubt in self.doubts:
            lever = doubt.lever(gradient) + (direct.get(doubt.term, 0.0) if direct else 0.0)
            odds = math.exp(doubt.log_odds)
            total += odds
            first += odds * lever * doubt.size
            second += odds * lever * lever * (doubt.size**2 + doubt.size_variance)
        if of_rival is not None:
            for odds, terms, rival in self.rivals:
                shift = of_rival(terms, rival) - value
                total += odds
                first += odds * shift
                second += odds * shift * shift
        shift = first / total
        return value + shift, math.sqrt(variance + max(second / total - shift * shift, 0.0))


def student_factor(dof: int) -> float:
    """Widens an error taken from few residuals, so that 1.96 of it still spans 95 %."""
    return 1 + 1.21 / max(dof - 1.0, 0.2)


def noise_colour(correlation: float, turn: float = 0.0) -> float:
    """The power of first-order correlated noise at one frequency, relative to white noise."""
    rho = min(correlation, 0.95)
    return max((1 - rho * rho) / (1 - 2 * rho * math.cos(turn) + rho * rho), 1.0)


def _examine(rows: Array, residuals: Array, jacobian: Array, inverse: Array) -> tuple[Any, ...]:
    probes = rows[:, :-1] * rows[:, -1:]
    solver = inverse @ jacobian
    coupling = probes @ solver.mT
    unexplained = probes - coupling @ jacobian
    leverage = np.add.reduce(solver * jacobian, 1)
    squares = residuals * residuals / np.maximum(1 - leverage, 0.02)
    worst = squares.argmax(axis=1)
    squares.sort(axis=1)
    return (
        np.vecdot(unexplained, unexplained).tolist(),
        np.vecdot(unexplained, residuals[:, None]).tolist(),
        coupling.tolist(),
        np.vecdot(residuals[:, 1:], residuals[:, :-1]).tolist(),
        worst.tolist(),
        squares[:, -1].tolist(),
        squares[:, 3 * squares.shape[1] // 4].tolist(),
    )


@cache
def _examiner(unknowns: int) -> Kernel:
    """A kernel of its own for each size of Jacobian, since only equal sizes stack."""
    return partial(_examine)


def _doubt(
    term: str, norm: float, overlap: float, coupling: list[float], fit: Fit, odds: float
) -> Doubt:
    """The Bayes factor for a term whose size has a unit normal prior."""
    if not norm > 1e-20:
        return Doubt(term, -math.inf, 0.0, 0.0, 1.0, coupling)
    information = norm / fit.variance
    gain = overlap * overlap / norm
    kept = information / (1 + information)
    # The noise is estimated from the same residuals, hence a ratio of their sums.
    share = min(kept * gain / (fit.variance * max(fit.dof, 1)), 1 - 1e-12)
    log_factor = -0.5 * (fit.dof * math.log1p(-share) + math.log1p(information))
    log_odds = math.log(_PRIOR_ODDS * odds) + log_factor if odds else -math.inf
    size = kept * overlap / norm
    return Doubt(term, log_odds, gain * bool(odds), size, 1 / (1 + information), coupling)


def _stands_alone(residuals: Array, index: int) -> bool:
    around = residuals[max(index - 2, 0) : index + 3].tolist()
    peak = float(residuals[index])
    return sum(value / peak > 0.4 for value in around) <= 2


def refine(trace: RawTrace, family_of: Callable[[StandardForm], Family]) -> Steps[Refined]:
    while True:
        sweep = yield from standardise(trace)
        outcome = yield from _grow(sweep, family_of)
        if isinstance(outcome, Refined):
            return outcome
        # A glitch also bends the IQ axis and the first guess, so all of it is done again.
        trace = trace.without(outcome)


def _fitted(sweep: StandardForm, family: Family, terms: Terms, simpler: Fit | None) -> Steps[Fit]:
    start = yield from family.start(terms, simpler)
    return (yield from sweep.fit(*family.design(terms), start))


def _grow(sweep: StandardForm, family_of: Callable[[StandardForm], Family]) -> Steps[Refined | int]:
    """The finished model, or the index of a glitch."""
    family = family_of(sweep)
    terms: Terms = ()
    rivals: list[tuple[float, Terms, Fit]] = []
    plain = fit = yield from _fitted(sweep, family, terms, None)
    while True:
        probes = family.probes(terms, fit) if fit.dof > 2 else {}
        # The weights ride along as a last row, so that the stack is never empty.
        rows = np.array([*probes.values(), sweep.trace.weights])
        reply = yield _examiner(len(fit.jacobian)), (rows, fit.residuals, fit.jacobian, fit.inverse)
        norms, overlaps, couplings, lagged, worst, largest, quartile = reply
        odds_of = family.odds(fit)
        doubts = [
            _doubt(term, norm, overlap, coupling, fit, odds_of.get(term, 1.0))
            for term, norm, overlap, coupling in zip(
                probes, norms, overlaps, couplings, strict=True
            )
        ]
        usual = max(quartile / _UPPER_QUARTILE, sweep.least_variance)
        if (
            largest > (_GLITCH_SIGMAS * student_factor(fit.dof // 3)) ** 2 * usual
            and all(largest > doubt.gain for doubt in doubts)
            and sweep.trace.can_spare_a_point
            and _stands_alone(fit.residuals, worst)
        ):
            return int(worst)
        if any(doubt.log_odds > _LOG_ODDS_TO_ADOPT for doubt in doubts):
            tried = yield from _try_terms(sweep, family, terms, fit, doubts)
            if tried and tried[0][0] > 0:
                lead = tried[0][0]
                others = [(0.0, terms, fit), *tried[1:]]
                rivals = [(math.exp(odds - lead), names, other) for odds, names, other in others]
                _, terms, fit = tried[0]
                continue
            doubts = [doubt for doubt in doubts if doubt.log_odds <= _LOG_ODDS_TO_ADOPT]
        correlation = lagged / max(fit.variance * fit.dof, 1e-300)
        if not correlation * math.sqrt(len(sweep.t)) > 1.8:
            correlation = 0.0
        return Refined(sweep, fit, plain, terms, doubts, rivals, correlation, family_of)


def _try_terms(
    sweep: StandardForm, family: Family, terms: Terms, fit: Fit, doubts: Sequence[Doubt]
) -> Steps[list[tuple[float, Terms, Fit]]]:
    """Fits the likely terms, and corrects their log odds by what they really gain. Best first."""
    tried = []
    likely = [doubt for doubt in doubts if doubt.log_odds > 0]
    most = max(doubt.gain for doubt in likely)
    floor = 1e-9 * fit.rss
    for doubt in likely:
        if doubt.gain >= 0.4 * most:
            richer = yield from _fitted(sweep, family, (*terms, doubt.term), fit)
            if richer.rss < fit.rss:
                ratio = max(fit.rss - doubt.gain, floor) / max(richer.rss, floor)
                log_odds = doubt.log_odds + 0.5 * fit.dof * math.log(ratio)
                tried.append((log_odds, (*terms, doubt.term), richer))
    return sorted(tried, key=lambda entry: -entry[0])
