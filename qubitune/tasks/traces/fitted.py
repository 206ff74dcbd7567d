"""Traces of the usual kinds of fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qubitune.tasks.analysis import KINDS, Analysis, Fit
from qubitune.tasks.task import Trace
from qubitune.tasks.traces.stored import Array

RESTED_POPULATION = "population, as if rested"
"""The y label of points that are corrected for what the shot before left."""

_AXIS_LABELS = {
    "time_ns": "time (ns)",
    "frequency_ghz": "frequency (GHz)",
    "n_cliffords": "Cliffords",
}


def trace_of(analysis: Analysis, label: str, x_label: str = "", y_label: str = "signal") -> Trace:
    """Its points with their scatter, its curve, and the place that it found."""
    axis = KINDS[analysis.kind].axis
    marks: dict[str, ArrayLike] = {"centre": [line.centre for line in analysis.lines]}
    if analysis.kind in ("drag", "rabi_amplitude") and analysis.value is not None:
        marks[KINDS[analysis.kind].quantity.replace("_", " ")] = analysis.value
    return Trace(
        label,
        x_label or _AXIS_LABELS.get(axis, axis),
        analysis.x,
        analysis.y,
        analysis.curve,
        y_label=y_label,
        sigma=analysis.sigma if analysis.sigma.size and analysis.curve is not None else None,
        model=analysis.model,
        marks=marks,
        left_out=np.isin(analysis.x, analysis.glitches) if len(analysis.glitches) else None,
    )


def fitted_trace(
    label: str,
    x_label: str,
    x: Array,
    y: Array,
    fit: Fit,
    basis: Callable[..., Sequence[ArrayLike]],
    **more: Any,
) -> Trace:
    """Of a `fit_separable`, whose functions at any x are `basis(x, *parameters)`. Unless `sigma`
    is given, the error bars are the scatter about the fit."""

    def model(at: Array) -> Array:
        return np.asarray(
            np.dot(fit.coefficients, np.broadcast_arrays(*basis(at, *fit.parameters)))
        )

    return Trace(
        label, x_label, x, y, fit.curve, model=model, **{"sigma": fit.variance**0.5} | more
    )


def histogram_trace(label: str, x: Array, counts: Array, expected: Array | None = None) -> Trace:
    """Single shots along the line between two states, on a log scale, where the tails show."""
    seen = counts > 0
    return Trace(
        label,
        "signal along the axis",
        x[seen],
        counts[seen],
        None if expected is None else expected[seen],
        y_label="shots",
        sigma=np.sqrt(counts if expected is None else np.maximum(counts, expected))[seen],
        panel="Histograms",
        log_y=True,
    )


def excerpt(trace: Trace, label: str, low: float, high: float) -> Trace:
    """The stretch of a trace between two values of x."""
    inside = (low <= trace.x) & (trace.x <= high)
    arrays = {name: each for name, each in vars(trace).items() if isinstance(each, np.ndarray)}
    cut: dict[str, Any] = {name: each[inside] for name, each in arrays.items()}
    return replace(trace, label=label, **cut)
