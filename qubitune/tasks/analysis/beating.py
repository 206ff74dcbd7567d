"""Tells one frequency from two."""

import math
from typing import NamedTuple

import numpy as np

from qubitune.tasks.analysis.fitting.periodogram import DAMPED, strongest_tone
from qubitune.tasks.analysis.fitting.refine import Refined, Terms
from qubitune.tasks.analysis.fitting.separable import Fit, evidence
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, StandardForm
from qubitune.tasks.analysis.fringe_model import FringeModel, decay_rate
from qubitune.tasks.analysis.result import FitStatus
from qubitune.tasks.analysis.waves import (
    wave_model,
)

# A second tone weaker than this share of the first leaves no doubt which is the qubit.
_BEATING_RATIO = 0.4


class TwoFrequencies(NamedTuple):
    """In radians across the window."""

    strong: float
    strong_error: float
    weak: float
    beat: bool
    """Whether they are of like size."""
    fit: Fit
    terms: Terms

    def curve_at(self, sweep: StandardForm, x: Array) -> Array:
        model = wave_model(len(self.fit.parameters), 2)
        return sweep.in_signal(model.curve(_rows(sweep.at(x), self.terms), self.fit))


def _rows(sweep: StandardForm, terms: Terms) -> Array:
    rows = FringeModel(sweep).rows(terms)
    return np.array([rows[0], *rows])


def two_tones(found: Refined, most_left: float = 1.0) -> Steps[TwoFrequencies | None]:
    """The two tones, if they leave clearly less than one does, and at most that share of it."""
    sweep, fit = found.sweep, found.fit
    signal = sweep.energy - fit.rss
    if fit.dof < 8 or fit.rss < 0.001 * signal:
        return None
    omega, rate = fit.parameters[0], max(decay_rate(found.terms, fit), 0.0)
    other = yield from strongest_tone(sweep, fit.residuals, DAMPED[:3])
    stands_out = other.gain > max(11 * (fit.rss - other.gain) / fit.dof, 0.001 * signal)
    # Two close tones pass for one between them, with a faster and rounder decay.
    is_round = "gaussian" in found.terms
    split = max(0.8 * rate, 1.5)
    attempts = []
    if stands_out:
        attempts.append((found.terms, [omega, other.omega, rate / 2, *[0.0] * is_round]))
    if is_round or (stands_out and abs(other.omega - omega) < 4 * split + 4):
        plain = tuple(term for term in found.terms if term != "gaussian")
        attempts.append((plain, [omega - split, omega + split, rate / 3]))
    pair, pair_terms = fit, found.terms
    for terms, start in attempts:
        tried = yield from sweep.fit(wave_model(len(start), 2), _rows(sweep, terms), start, steps=7)
        if tried.rss + 4 * fit.variance * (len(start) - len(pair.parameters)) < pair.rss:
            pair, pair_terms = tried, terms
    # Real fringes jitter a little, which a second tone always helps to fit.
    sigmas, least_gain = (2.7, 0.001) if is_round else (3.5, 0.004)
    if evidence(fit, pair) < sigmas or pair.rss > most_left * fit.rss - least_gain * signal:
        return None
    sizes = [math.hypot(pair.coefficients[i], pair.coefficients[i + 2]) for i in (0, 1)]
    index = int(sizes[1] > sizes[0])
    strong, weak = pair.parameters[index], pair.parameters[1 - index]
    if weak < min(0.4 * strong, 3 * math.pi) and abs(strong - omega) < 0.02 * omega:
        return None  # Slow enough to be the baseline.
    beat = min(sizes) >= _BEATING_RATIO * max(sizes)
    return TwoFrequencies(strong, pair.errors[index], weak, beat, pair, pair_terms)


def beating_refusal(sweep: StandardForm, tones: TwoFrequencies) -> Assessment:
    to_mhz = sweep.to_mhz
    reason = f"Two frequencies beat, {tones.strong * to_mhz:.4g} and {tones.weak * to_mhz:.4g} MHz."
    beats = max(abs(tones.strong - tones.weak) / math.tau, 1e-3)
    return Assessment(FitStatus.BEATING, reason, sweep.window(max(2 / beats, 1.0)))
