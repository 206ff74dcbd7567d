"""An exponential decay, which may be stretched or sit on a drift."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from qubitune.tasks.analysis.fitting.refine import Terms
from qubitune.tasks.analysis.fitting.separable import Derivatives, Fit, Model, inverse_gram
from qubitune.tasks.analysis.fitting.stacking import Array, Steps
from qubitune.tasks.analysis.fitting.standard_form import StandardForm
from qubitune.tasks.analysis.models import decay

SLOWEST, FASTEST = math.log(0.05), math.log(1e6)
TYPICAL_STRETCH = 0.4
_TYPICAL_DRIFT = 0.2
# As a share of the drift. It only widens the error: so free a baseline could mimic the decay.
_TYPICAL_BEND = 1.0
_GRID = np.linspace(0.0, 1.0, 20)


def _exponential(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    """The first row of x is the time, and the rest are the baseline."""
    lifetimes = np.exp(parameters[:, None]) * x[:, :1]
    left = decay(lifetimes)
    return np.concatenate((left, x[:, 1:]), axis=1), lambda c: c[:, :1] * left * -lifetimes


def _stretched(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    """The first row of x is the logarithm of the time. The last is that of the first point, where
    the decay is 1."""
    power = parameters[:, 1:, None]
    logarithm, first = (x[:, :1] + parameters[:, :1, None]), x[:, -1:, :1] + parameters[:, :1, None]
    exponent, at_first = np.exp(power * logarithm), np.exp(power * first)
    left = decay(exponent - at_first)
    slopes = (power * (at_first - exponent), first * at_first - logarithm * exponent)
    return np.concatenate((left, x[:, 1:-1]), axis=1), (
        lambda c: c[:, :1] * left * np.concatenate(slopes, axis=1)
    )


_EXPONENTIAL = Model(_exponential, [SLOWEST], [FASTEST])
_STRETCHED = Model(_stretched, [SLOWEST, 0.3], [FASTEST, 4.0])


def _best_rate(t: Array, y: Array, weights: Array) -> tuple[Any, ...]:
    """The logarithm of the best of a grid of rates, up to one decay time in the first step."""
    first = np.where(t > 0, t, 1.0).min(axis=1, keepdims=True)
    logs = -1.0 + (1.7 - np.log(first)) * _GRID
    decays = decay(np.exp(logs)[..., None] * t[:, None])
    squares = (weights * weights)[:, None]
    weighted = decays * squares
    spread = np.vecdot(weighted, decays) - weighted.sum(axis=2) ** 2 / squares.sum(axis=2)
    gains = np.vecdot(weighted, y[:, None]) ** 2 / (spread + 1e-9)
    return (logs[np.arange(len(t)), gains.argmax(axis=1)].tolist(),)


class DecayFamily:
    """Coefficients: height, level, drift. Parameters: log of the rate in windows, exponent."""

    def __init__(self, stretch_odds: float, drift_odds: float, sweep: StandardForm) -> None:
        self.stretch_odds, self.drift_odds, self.sweep = stretch_odds, drift_odds, sweep
        self.log_time = np.log(np.maximum(sweep.t + sweep.lead, 1e-12))

    def design(self, terms: Terms) -> tuple[Model, Array]:
        t = self.sweep.t
        baseline = [np.ones(len(t)), t] if "drift" in terms else [np.ones(len(t))]
        if "stretch" not in terms:
            return _EXPONENTIAL, np.array([t, *baseline])
        first = np.full(len(t), math.log(max(self.sweep.lead, 1e-12)))
        return _STRETCHED, np.array([self.log_time, *baseline, first])

    def start(self, terms: Terms, simpler: Fit | None) -> Steps[list[float]]:
        if simpler is None:
            return list((yield _best_rate, (self.sweep.t, self.sweep.y, self.sweep.trace.weights)))
        return simpler.parameters + [1.0] * (terms[-1] == "stretch")

    def odds(self, fit: Fit) -> Mapping[str, float]:
        """Along the IQ axis a drift hides in the decay time. Across it nothing hides one, and an
        amplifier that drifts one way is likely to drift the other way too."""
        sweep, drift = self.sweep, self.drift_odds
        if sweep.across_energy > 1e-3 * fit.rss and len(fit.coefficients) == 2:
            rows, ramp = fit.jacobian[:2], sweep.t * sweep.trace.weights
            ramp = ramp - (rows @ ramp) @ inverse_gram(rows) @ rows
            overlap = float(ramp @ (sweep.across * sweep.trace.weights))
            squared_sigmas = overlap * overlap / (float(ramp @ ramp) * fit.variance + 1e-300)
            drift *= min(0.4 * math.exp(min(0.45 * squared_sigmas, 9.0)), 28.0)
        return {"stretch": self.stretch_odds, "drift": drift, "bend": 0.0}

    def probes(self, terms: Terms, fit: Fit) -> Mapping[str, Array]:
        height, probes = min(max(fit.coefficients[0], -4.0), 4.0), {}
        if "drift" not in terms:
            probes["drift"] = _TYPICAL_DRIFT * height * self.sweep.t
        else:
            # No drift is quite steady.
            probes["bend"] = _TYPICAL_BEND * fit.coefficients[2] * self.sweep.t**2
        if "stretch" not in terms:
            logarithm = self.log_time + fit.parameters[0]
            slope = logarithm * np.exp(logarithm)
            probes["stretch"] = TYPICAL_STRETCH * height * fit.basis[0] * (slope[0] - slope)
        return probes
