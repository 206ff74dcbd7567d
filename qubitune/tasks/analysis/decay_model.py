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
_GRID = np.linspace(0.0, 1.0, 20)


def _exponential(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    """The first row of x is the time, and the rest are the baseline."""
    lifetimes = np.exp(parameters[:, None]) * x[:, :1]
    left = decay(lifetimes)
    return np.concatenate((left, x[:, 1:]), axis=1), lambda c: c[:, :1] * left * -lifetimes


def _stretched(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
    """The first row of x is the logarithm of the time. The decay is 1 at the first point."""
    power = parameters[:, 1:, None]
    logarithm = x[:, :1] + parameters[:, :1, None]
    exponent = np.exp(power * logarithm)
    left = decay(exponent - exponent[..., :1])
    slopes = np.concatenate((power * exponent, logarithm * exponent), axis=1)
    return np.concatenate((left, x[:, 1:]), axis=1), (
        lambda c: c[:, :1] * left * (slopes[..., :1] - slopes)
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


class Decays:
    """Coefficients: height, level, drift. Parameters: log of the rate in windows, exponent."""

    def __init__(self, stretch_odds: float, drift_odds: float, sweep: StandardForm) -> None:
        self.stretch_odds, self.drift_odds, self.sweep = stretch_odds, drift_odds, sweep
        self.log_time = np.log(sweep.t + (sweep.lead + 1e-12))

    def fit(self, terms: Terms, simpler: Fit | None) -> Steps[Fit]:
        sweep = self.sweep
        if simpler is None:
            start = list((yield _best_rate, (sweep.t, sweep.y, sweep.trace.weights)))
        else:
            start = simpler.parameters + [1.0] * (terms[-1] == "stretch")
        stretched = "stretch" in terms
        rows = [self.log_time if stretched else sweep.t, np.ones(len(sweep.t))]
        if "drift" in terms:
            rows.append(sweep.t)
        model = _STRETCHED if stretched else _EXPONENTIAL
        return (yield from sweep.fit(model, np.array(rows), start))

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
        return {"stretch": self.stretch_odds, "drift": drift}

    def probes(self, terms: Terms, fit: Fit) -> Mapping[str, Array]:
        height, probes = min(max(fit.coefficients[0], -4.0), 4.0), {}
        if "drift" not in terms:
            probes["drift"] = _TYPICAL_DRIFT * height * self.sweep.t
        if "stretch" not in terms:
            logarithm = self.log_time + fit.parameters[0]
            slope = logarithm * np.exp(logarithm)
            probes["stretch"] = TYPICAL_STRETCH * height * fit.basis[0] * (slope[0] - slope)
        return probes
