"""Separable least squares: the linear coefficients in closed form, the rest by Gauss-Newton."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.tasks.analysis.fitting.stacking import Array, Steps, run_one

Derivatives: TypeAlias = Callable[[Array], Array]
Shape: TypeAlias = Callable[[NDArray[Any], Array], tuple[Array, Derivatives]]
"""From stacks of x and of parameters: the basis (trace, function, point), and a function from the
coefficients (trace, function, 1) to the curve's derivatives (trace, parameter, point)."""

_MAX_STEPS = 15
_HUGE = 1e150


@dataclass(slots=True, eq=False)
class Fit:
    parameters: list[float]
    """The non-linear ones."""
    coefficients: list[float]
    """One for each basis function."""
    residuals: Array
    """Weighted, as is `rss`: with `sigma`, that is chi-squared."""
    rss: float
    dof: int
    variance: float
    """Of one weighted point, from the residuals; with `sigma`, never below 1."""
    jacobian: Array
    """Weighted, a row for each coefficient and then each parameter."""
    inverse: Array
    """Of the normal matrix."""
    basis: Array
    r2: float = 0.0

    @property
    def curve(self) -> Array:
        curve: Array = np.dot(self.coefficients, self.basis)
        return curve

    @property
    def errors(self) -> list[float]:
        """One sigma for each parameter; huge, never NaN, where the data does not fix it."""
        return self._sigmas(slice(len(self.coefficients), None))

    @property
    def coefficient_errors(self) -> list[float]:
        return self._sigmas(slice(len(self.coefficients)))

    def error_of(self, gradient: ArrayLike) -> float:
        """One sigma of a derived value, from its gradient in coefficients, then parameters."""
        vector = np.asarray(gradient)
        return _root(float(vector @ self.inverse @ vector) * self.variance)

    def uneven_variances(self) -> Array:
        """Of the parameters, from each point's own residual: for noise that varies along x."""
        solver = self.inverse @ self.jacobian
        # A fit bends to a point that stands alone, and so hides part of its noise.
        shown = np.maximum(1 - np.add.reduce(solver * self.jacobian), 0.05)
        variances: Array = solver[len(self.coefficients) :] ** 2 @ (self.residuals**2 / shown)
        return variances

    def _sigmas(self, which: slice) -> list[float]:
        return [_root(entry * self.variance) for entry in self.inverse.diagonal().tolist()[which]]


def _root(variance: float) -> float:
    return math.sqrt(variance) if 0 <= variance < _HUGE else _HUGE


@lru_cache(maxsize=256)
def _ridge(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """In the whole shape of the stack, since broadcasting costs more than the arithmetic."""
    diagonal = np.broadcast_to(np.eye(shape[-1]), shape)
    return 1 + 1e-12 * diagonal, 1e-100 * diagonal


def inverse_gram(rows: Array) -> Array:
    return _inverse(rows @ rows.mT)


def _inverse(gram: Array) -> Array:
    """A trace of ridge keeps a degenerate model from raising: its errors come out huge."""
    factor, floor = _ridge(gram.shape)
    return np.linalg.inv(gram * factor + floor)  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class Model:
    shape: Shape
    lower: Sequence[float]
    upper: Sequence[float]

    def curve(self, x: NDArray[Any], fit: Fit) -> Array:
        """What the fit gives for other rows of x."""
        basis, _ = self.shape(x[None], np.array([fit.parameters]))
        curve: Array = np.dot(fit.coefficients, basis[0])
        return curve

    def __call__(self, x: Array, data: Array, parameters: Array) -> tuple[Any, ...]:
        """The kernel: the best coefficients at these parameters, and the step from there. The
        rows of `data` are the weights and the weighted points. Its numbers are the gradient, the
        sum of squares, the coefficients and the step."""
        basis, derivatives = self.shape(x, parameters)
        weights, target = data[:, :1], data[:, 1:]
        rows = basis * weights
        coefficients = inverse_gram(rows) @ (rows @ target.mT)
        residuals = target - coefficients.mT @ rows
        whole = np.concatenate((rows, derivatives(coefficients) * weights, residuals), axis=1)
        gram = whole @ whole.mT
        inverse, overlaps = _inverse(gram[:, :-1, :-1].copy()), gram[:, :, -1:]
        numbers = np.concatenate((overlaps, coefficients, inverse @ overlaps[:, :-1]), axis=1)
        return numbers[..., 0].tolist(), residuals[:, 0], whole[:, :-1], inverse, basis


def descend(
    model: Model,
    x: NDArray[Any],
    y: Array,
    weights: Array,
    start: Sequence[float],
    *,
    least_variance: float = 0.0,
    tolerance: float = 0.05,
    steps: int = _MAX_STEPS,
    allow_for_misfit: bool = False,
) -> Steps[Fit]:
    """Stops once a step would gain less than `tolerance` in chi-squared. A weight of zero
    leaves a point out. Residuals that follow each other are fewer independent points, so with
    `allow_for_misfit` they end the search sooner."""
    points = max(int(np.count_nonzero(weights)), 1)
    trial = best = _within(model, start)
    kept: Any = None
    least, stride = math.inf, 1.0
    step: list[float] = []
    data = np.array([weights, y * weights])
    for _ in range(steps):
        reply = yield model, (x, data, trial)
        numbers, unknowns = reply[0], len(reply[3])
        if (rss := numbers[unknowns]) < least or kept is None:
            gain = sum(map(operator.mul, numbers, numbers[-unknowns:]))
            enough = tolerance * max(rss / points, least_variance)
            if allow_for_misfit and gain > enough:
                lagged = min(max(float(reply[1][1:].dot(reply[1][:-1])), 0.0), 0.9 * rss)
                enough *= (rss + lagged) / (rss - lagged + 1e-300)
            # A step that overshot gains little too, but leaves much to gain.
            stalled = least - rss < enough and gain < 10 * enough
            best, least, kept = trial, rss, reply
            step = numbers[len(numbers) - len(start) :]
            if stalled or not gain > enough:
                break
            step = _along_bounds(step, best, model, reply[3])
            stride = min(1.0, 2 * stride)
        else:
            stride /= 4
            if stride < 1e-3:
                break
        trial = _within(model, [p + stride * s for p, s in zip(best, step, strict=True)])
        if trial == best:
            break
    numbers, residuals, jacobian, inverse, basis = kept
    dof = points - len(jacobian)
    coefficients = numbers[unknowns + 1 : unknowns + 1 + len(basis)]
    variance = max(least / max(dof, 1), least_variance)
    return Fit(best, coefficients, residuals, least, dof, variance, jacobian, inverse, basis)


def _within(model: Model, parameters: Sequence[float]) -> list[float]:
    return list(map(min, map(max, parameters, model.lower), model.upper))


def _along_bounds(step: list[float], at: list[float], model: Model, inverse: Array) -> list[float]:
    """The step with each parameter held that presses on its bound."""
    for index, (p, a, b) in enumerate(zip(at, model.lower, model.upper, strict=True)):
        if (p <= a and step[index] < 0) or (p >= b and step[index] > 0):
            inverse = inverse[-len(at) :, -len(at) :]
            column = inverse[index] / inverse[index, index]
            step = (step - column * step[index]).tolist()
            inverse = inverse - np.outer(column, inverse[index])
            step[index] = 0.0
    return step


def evidence(simple: Fit, rich: Fit) -> float:
    """How strongly the data prefers the fit with more parameters, in sigmas (an F test).

    Both must be fits of the same points. Ask for 4 or more, and more still if the richer model
    was free to search for its extra feature.
    """
    return significance(simple.rss - rich.rss, simple.dof - rich.dof, rich.variance, rich.dof)


def significance(gain: float, added: int, variance: float, dof: int) -> float:
    """Paulson's normal approximation to the F distribution."""
    if not gain > 0 or dof < 1:
        return 0.0
    added = max(added, 1)
    ratio = min(gain / added / max(variance, 1e-300), _HUGE) ** (1 / 3)
    a, b = 2 / (9 * added), 2 / (9 * dof)
    sigmas = ((1 - b) * ratio - (1 - a)) / math.sqrt(a + b * ratio * ratio)
    if sigmas > 2.5:
        # Paulson's form levels off in the far tail, where the likelihood ratio does not.
        surprise = (dof - 0.5) * math.log1p(ratio**3 * added / dof)
        sigmas = max(sigmas, math.sqrt(surprise) - math.sqrt(added) + 0.6)
    return max(float(sigmas), 0.0)


def fit_separable(
    basis: Callable[..., Sequence[ArrayLike]],
    y: ArrayLike,
    starts: ArrayLike = (),
    *,
    sigma: ArrayLike | None = None,
    lower: Sequence[float] | None = None,
    upper: Sequence[float] | None = None,
) -> Fit:
    """Fits real `y` with a linear combination of the functions `basis(*parameters)`.

        fit = fit_separable(lambda tau: [np.exp(-t / tau), 1], y, [[1e3], [1e4], [1e5]])
        (tau,), (tau_error,), (amplitude, offset) = fit.parameters, fit.errors, fit.coefficients

    `starts` is one set of parameters, or a row for each candidate, of which the best is refined;
    a linear model has none. To fit several traces at once, concatenate them. With `sigma`, errors
    follow it, and widen if the residuals are larger than it allows. Points that are not finite
    are left out.
    """
    values = np.asarray(y, dtype=float)
    weights = np.ones(len(values)) if sigma is None else weights_from(sigma, len(values))
    weights = np.where(np.isfinite(values), weights, 0.0)
    values = np.where(weights > 0, values, 0.0)
    candidates = np.atleast_2d(np.asarray(starts, dtype=float))
    count = candidates.shape[1]
    typical = np.abs(candidates).mean(axis=0)
    typical[typical == 0] = 1.0
    # Read from `model`, it would make a cycle that holds the fit's arrays until a collection.
    highest = upper or [math.inf] * count

    def functions(parameters: Array) -> Array:
        columns = basis(*parameters.tolist())
        rows = np.empty((len(columns), len(values)))
        for row, column in zip(rows, columns, strict=True):
            row[:] = column
        return rows if np.isfinite(rows).all() else np.zeros_like(rows)

    def shape(_: Array, parameters: Array) -> tuple[Array, Derivatives]:
        at = parameters[0]
        rows = functions(at)

        def derivatives(coefficients: Array) -> Array:
            slopes = np.empty((1, count, len(values)))
            for index in range(count):
                nudge = 1e-7 * max(abs(at[index]), 1e-2 * typical[index])
                nudge *= -1 if at[index] + nudge > highest[index] else 1
                moved = at.copy()
                moved[index] += nudge
                slopes[0, index] = coefficients[0, :, 0] @ (functions(moved) - rows) / nudge
            return slopes

        return rows[None], derivatives

    model = Model(shape, lower or [-math.inf] * count, highest)
    candidates = np.clip(candidates, model.lower, model.upper)
    with np.errstate(all="ignore"):
        grid = np.array([functions(candidate) for candidate in candidates]) * weights
        overlap = grid @ (values * weights)[:, None]
        explained = np.nan_to_num((overlap.mT @ inverse_gram(grid) @ overlap).ravel())
    start = candidates[explained.argmax()].tolist()
    fit = run_one(descend(model, values, values, weights, start, tolerance=1e-4, steps=60))
    fit.r2 = r_squared(values, weights, fit.rss)
    if sigma is not None:
        fit.variance = max(fit.variance, 1.0) if fit.dof > 0 else 1.0
    elif fit.dof < 1:
        fit.variance = _HUGE
    return fit


def weights_from(sigma: ArrayLike, points: int) -> Array:
    """A zero or missing error bar, as counting gives at a probability of 0 or 1, does not mean
    a perfect point: it gets the smallest of the others."""
    errors = np.broadcast_to(np.asarray(sigma, dtype=float), points)
    usable = np.isfinite(errors) & (errors > 0)
    if not usable.any():
        return np.ones(points)
    return 1 / np.where(usable, errors, errors[usable].min())


def r_squared(y: Array, weights: Array, rss: float) -> float:
    squares = weights * weights
    centred = y - (squares @ y) / max(squares.sum(), 1e-300)
    total = float((centred * centred) @ squares)
    return max(1 - rss / total, 0.0) if total > 0 and math.isfinite(rss) else 0.0
