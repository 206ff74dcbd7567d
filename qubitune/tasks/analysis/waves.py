"""The model that fringes and Rabi oscillations share: a wave on a baseline."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.refine import Refined, Terms, noise_colour
from qubitune.tasks.analysis.fitting.separable import (
    Derivatives,
    Fit,
    Model,
    inverse_gram,
    significance,
)
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import Assessment, StandardForm
from qubitune.tasks.analysis.models import fringe
from qubitune.tasks.analysis.result import FitStatus

# The search over frequency finds 3 sigma in plain noise.
NO_SIGNAL_SIGMAS = 3.9
CLEAR_SIGNAL_SIGMAS = 4.6
# Closer to two than this, a frequency cannot be told from its alias.
FEWEST_POINTS_PER_PERIOD = 2.1
_BASELINES = ("drift", "bend")
_LIMIT = 500.0


@cache
def wave_model(exponents: int, tones: int = 1) -> Model:
    """Each parameter multiplies one complex row of x, and their sum is the wave's logarithm. The
    first rows are one for each tone; the rows after the exponents are the baseline."""

    def shape(x: NDArray[Any], parameters: Array) -> tuple[Array, Derivatives]:
        rows = x[:, :exponents]
        if tones == 1:
            logarithm = parameters[:, None] @ rows
        else:
            shared = parameters[:, None, tones:] @ rows[:, tones:]
            logarithm = parameters[:, :tones, None] * rows[:, :tones] + shared
        waves = fringe(logarithm.imag, -logarithm.real)

        def derivatives(coefficients: Array) -> Array:
            each = (coefficients[:, :tones] - 1j * coefficients[:, tones : 2 * tones]) * waves
            if tones > 1:
                total = each.sum(axis=1, keepdims=True)
                each = np.concatenate((each, total.repeat(exponents - tones, axis=1)), axis=1)
            slopes: Array = (each * rows).real
            return slopes

        return np.concatenate((waves.real, waves.imag, x[:, exponents:].real), axis=1), derivatives

    others = exponents - tones
    return Model(shape, [0.3] * tones + [-30.0] * others, [math.inf] * tones + [_LIMIT] * others)


class Waves:
    """Coefficients: cosine, sine, offset, baseline terms. Parameters: omega, `always`, terms."""

    def __init__(
        self, sweep: StandardForm, always: list[Array], optional: Mapping[str, NDArray[Any]]
    ) -> None:
        self.sweep = sweep
        self.always = [1j * sweep.t, *always]
        self.optional = optional
        ramp = sweep.t - 0.5
        self.baselines = {"drift": ramp, "bend": ramp * ramp - 1 / 12}

    def first_guess(self) -> Steps[list[float]]:
        raise NotImplementedError

    def rows(self, terms: Terms) -> list[NDArray[Any]]:
        return [
            *self.always,
            *(self.optional[term] for term in terms if term in self.optional),
            np.ones(len(self.sweep.t)),
            *(self.baselines[term] for term in terms if term in self.baselines),
        ]

    def design(self, terms: Terms) -> tuple[Model, NDArray[Any]]:
        exponents = len(self.always) + sum(term in self.optional for term in terms)
        return wave_model(exponents), np.array(self.rows(terms))

    def start(self, terms: Terms, simpler: Fit | None) -> Steps[list[float]]:
        if simpler is None:
            return (yield from self.first_guess())
        return simpler.parameters + [0.0] * (terms[-1] not in _BASELINES)

    def probes(self, terms: Terms, fit: Fit) -> Mapping[str, Array]:
        a, b = fit.coefficients[:2]
        wave = complex(a, -b) * (fit.basis[0] + 1j * fit.basis[1])
        size = typical_baseline(fit)
        probes = {term: size * row for term, row in self.baselines.items() if term not in terms}
        for term, row in self.optional.items():
            if term not in terms:
                probes[term] = self.typical_size(term, fit) * (wave * row).real
        return probes

    def typical_size(self, term: str, fit: Fit) -> float:
        raise NotImplementedError


def typical_baseline(fit: Fit) -> float:
    return 0.4 * min(math.hypot(*fit.coefficients[:2]), 1.0)


def wave_sigmas(found: Refined) -> float:
    """How far the wave alone, without its baseline, stands out from the noise at its frequency."""
    fit, sweep = found.fit, found.sweep
    wave = np.dot(fit.coefficients[:2], fit.jacobian[:2])
    if len(fit.coefficients) > 3:
        # A wave that only mimics part of the baseline earns nothing for that.
        baseline = fit.jacobian[2 : len(fit.coefficients)]
        wave = wave - (baseline @ wave) @ inverse_gram(baseline) @ baseline
    energy = min(float(wave @ wave), sweep.energy - fit.rss)
    colour = noise_colour(found.correlation, fit.parameters[0] * sweep.step)
    return significance(energy / colour, 4, fit.variance, fit.dof)


def sampling_fault(found: Refined, sigmas: float) -> Assessment | None:
    """What rules out any wave, whatever is wanted from it."""
    sweep, omega = found.sweep, found.fit.parameters[0]
    if sigmas < NO_SIGNAL_SIGMAS:
        if "drift" in found.terms or "bend" in found.terms or found.correlation:
            reason = "The signal drifts, but does not oscillate within the window."
            return Assessment(FitStatus.NO_SIGNAL, reason, sweep.window(5))
        return Assessment(FitStatus.NO_SIGNAL, "No oscillation stands out from the noise.")
    a, b, _, *baseline = found.fit.coefficients
    # A few swings on a baseline that moves as far as they do are what any random walk looks like.
    unsteady = omega > 5 and sum(map(abs, baseline)) > 1.5 * math.hypot(a, b)
    if omega < 6 * math.pi and (sweep.leaves_a_line or found.misfit > 0.12 or unsteady):
        return Assessment(
            FitStatus.NO_SIGNAL,
            "The signal wanders as a drifting amplifier does, not back and forth between two "
            "states.",
        )
    per_period = 2 * math.pi / (omega * sweep.step)
    if per_period < FEWEST_POINTS_PER_PERIOD:
        return Assessment(
            FitStatus.UNDERSAMPLED,
            f"With {per_period:.2f} points a period, the frequency cannot be told from its alias.",
            sweep.window(1 / 3),
        )
    return None
