"""Lorentzian lines, symmetric or not, on a background."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from qubitune.tasks.analysis.fitting.periodogram import Tone
from qubitune.tasks.analysis.fitting.separable import Derivatives, Fit, Model, inverse_gram
from qubitune.tasks.analysis.fitting.stacking import Array
from qubitune.tasks.analysis.fitting.standard_form import StandardForm
from qubitune.tasks.analysis.models import lorentzian

_MAX_DEGREE = 4
# In radians across the window. Anything faster is a ripple.
_FASTEST_BEND = 9.0
# Of the height. With less, the line has hardly moved.
_SLIGHT_ASYMMETRY = 0.3
_SLOW_RIPPLES = np.arange(8, 23, 2, dtype="f")[:, None, None]


@cache
def lines_model(count: int, asymmetric: bool) -> Model:
    """The first row of x is the frequency, and the rest are the background."""

    def shape(x: Array, parameters: Array) -> tuple[Array, Derivatives]:
        half = np.exp(parameters[:, count:, None])
        u = (x[:, :1] - parameters[:, :count, None]) / half
        even = lorentzian(u)
        odd = u * even

        def derivatives(coefficients: Array) -> Array:
            fall = (odd + odd) * even * coefficients[:, :count]
            if asymmetric:
                fall += coefficients[:, count : 2 * count] * (odd * odd - even * even)
            return np.concatenate((fall / half, fall * u), axis=1)

        parts = (even, odd, x[:, 1:]) if asymmetric else (even, x[:, 1:])
        return np.concatenate(parts, axis=1), derivatives

    return Model(shape, [-0.2] * count + [-12.0] * count, [1.2] * count + [0.0] * count)


class Background:
    """The rows of a polynomial, and of one ripple."""

    def __init__(self, t: Array, degree: int) -> None:
        self.t, self.ramp = t, 2 * t - 1
        self.rows = [np.ones(len(t)), self.ramp, self.ramp * self.ramp][: degree + 1]
        self.degree, self.rippled = degree, False
        self.fast_ripple_at: int | None = None
        self.tones: tuple[Tone, ...] = ()

    def absorb(self, tone: Tone) -> bool:
        """Grows to cover the tone, if it can."""
        if tone.omega > _FASTEST_BEND:
            if self.rippled:
                return False
            if tone.omega > 6 * math.pi:
                self.fast_ripple_at = len(self.rows)
            cosine, sine = np.cos(tone.omega * self.t), np.sin(tone.omega * self.t)
            # The ramps let the ripple's frequency and size settle without being parameters.
            self.rows += [cosine, sine, self.ramp * cosine, self.ramp * sine]
            self.rippled = True
        elif self.degree < _MAX_DEGREE:
            degree = 2 * self.degree
            square = self.ramp * self.ramp
            self.rows += [square] if degree == 2 else [square * self.ramp, square * square]
            self.degree = degree
        else:
            return False
        self.tones += (tone,)
        return True


def hidden_ripple(sweep: StandardForm, fit: Fit, noise: float, least_gain: float) -> Tone | None:
    """An asymmetric line takes up most of a slow standing wave, and moves. What is left has
    another frequency, so each wave is tried for what it adds to the whole fit."""
    if abs(fit.coefficients[len(fit.parameters) // 2]) < _SLIGHT_ASYMMETRY * abs(
        fit.coefficients[0]
    ):
        return None
    phases = _SLOW_RIPPLES * sweep.t.astype("f")
    waves = np.concatenate((np.cos(phases), np.sin(phases)), axis=1) * sweep.trace.weights
    waves -= waves @ (fit.inverse @ fit.jacobian).T @ fit.jacobian
    overlaps = waves @ fit.residuals[:, None]
    gains = (overlaps.mT @ inverse_gram(waves) @ overlaps).ravel()
    best = int(gains.argmax())
    # Any slow wave takes something from a random walk, but seldom half of it.
    is_clear = gains[best] > max(least_gain, (fit.rss - fit.dof * noise**2) / 2)
    return Tone(_SLOW_RIPPLES.item(best), 0.0, gains.item(best)) if is_clear else None


def background_degree(asymmetric: bool) -> int:
    """An asymmetric line would take up a slight curvature unnoticed, and move."""
    return 2 if asymmetric else 1


def lines_at(t: Array, fit: Fit, tones: Sequence[Tone], asymmetric: bool) -> Array:
    background = Background(t, background_degree(asymmetric))
    for tone in tones:
        background.absorb(tone)
    return lines_model(len(fit.parameters) // 2, asymmetric).curve(
        np.array([t, *background.rows]), fit
    )


def line_shapes(fit: Fit, asymmetric: bool) -> Array:
    """Each line's share of the curve, a row each."""
    count = len(fit.parameters) // 2
    parts: Array = np.array(fit.coefficients)[:, None] * fit.basis
    return parts[:count] + parts[count : 2 * count] if asymmetric else parts[:count]
