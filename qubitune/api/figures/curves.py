"""The panel of traces that share their axes: points, error bars, curves and residuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.api.figures.axes import LARGEST, Scale, named_scale, scale_over
from qubitune.api.figures.figure import Axis, Layer, Panel, Residuals, Style
from qubitune.api.figures.spline import spline_through
from qubitune.tasks.task import Trace
from qubitune.tasks.traces.stored import Array, StoredCurve, sampled

# More bars than this merge into a band that hides the points.
_MOST_BARS = 250
# Between a curve's turns. With fewer, the points do not say what lies between them.
_LEAST_POINTS_A_TURN = 2.8
_LEAST_POINTS_TO_JOIN = 5
# Of a curve's steps. A smaller one is no turn.
_RIPPLE = 0.05
_POINTS_AS_FINE_AS_A_CURVE = 500
# Points at each x, as a benchmark has random sequences, from which their mean is shown.
_LEAST_REPEATS = 3
_LEAST_SIGMAS_SHOWN = 3.5


class _Points(NamedTuple):
    x: Array
    y: Array
    fit: Array
    sigma: Array
    """NaN where there is none, as is `fit`."""
    used: NDArray[np.bool_]


def curve_panel(traces: Sequence[Trace]) -> Panel:
    first, points = traces[0], [_points(trace) for trace in traces]
    curves = [_curve(trace, each) for trace, each in zip(traces, points, strict=True)]
    heights = [each.y + way * np.fmax(each.sigma, 0) for each in points for way in (-1, 1)]
    heights += [curve_y for _, _, curve_y in curves] + [real(each.y_span) for each in traces]
    least = min(each.y.min(initial=np.inf) for each in points)
    # On a log scale, bars and curves may run down to nothing.
    floor = least / 2 if first.log_y and 0 < least < np.inf else -np.inf
    curves = [(style, xs[ys >= floor], ys[ys >= floor]) for style, xs, ys in curves]
    places = [each.x for each in points] + [real(each.x_span) for each in traces]
    x = (
        named_scale(first.x_label, first.x_names)
        if first.x_names
        else scale_over(first.x_label, np.concatenate(places), 0.025)
    )
    y = scale_over(first.y_label, np.maximum(np.concatenate(heights), floor), 0.06, floor > 0)

    def layer(style: Style, xs: Array, ys: Array, **more: Any) -> Layer:
        if style == "curve" and len(xs) > 2 and np.ptp(np.diff(xs)) < 1e-6 * (xs[1] - xs[0]):
            xs = xs[[0, -1]]
        return Layer(style=style, x=x.places(xs), y=y.places(ys), **more)

    layers, shown = [], [_means(each) for each in points]
    for colour, (trace, each, curve) in enumerate(zip(traces, shown, curves, strict=True)):
        used, is_alone, repeats = each.used, len(traces) == 1, points[colour]
        has_bars = np.isfinite(each.sigma).all() and len(used) <= _MOST_BARS
        error = y.lengths(each.sigma[used]) if has_bars else None
        label = "" if is_alone else trace.label.removeprefix(f"{trace.panel}, ")
        if each is not repeats:
            layers.append(layer("dots", repeats.x, repeats.y, colour=colour))
            label = f"{label}, mean".removeprefix(", ")
        layers.append(
            layer(_style(used), each.x[used], each.y[used], error=error, label=label, colour=colour)
        )
        if not used.all():
            layers.append(layer("left_out", each.x[~used], each.y[~used], label="left out"))
        layers.append(
            layer(*curve, colour=colour + is_alone, label="model" * (curve[0] == "fit_points"))
        )
    marks = {name: place for trace in traces for name, place in trace.marks.items()}
    layers += [
        Layer(style="guide", x=x.places([place] * 2), y=[y.axis.low, y.axis.high], label=name)
        for name, places in marks.items()
        for place in np.ravel(places)
        if x.axis.low <= (place - x.origin) / x.unit <= x.axis.high
    ]
    title = first.panel or first.label
    if any(np.size(trace.x) != np.size(trace.y) for trace in traces):
        title += " (x and y differ in length)"
    layers = [each for each in layers if each.x]
    return Panel(title=title, x=x.axis, y=y.axis, layers=layers, residuals=_residuals(shown, x))


def real(values: Any) -> Array:
    """Of IQ data, the magnitude. What cannot be drawn is NaN."""
    numbers = np.asarray(values)
    numbers = (np.abs(numbers) if numbers.dtype.kind == "c" else numbers).astype(float, copy=False)
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)


def in_sigmas(misses: Array, sigma: Array) -> tuple[Array, bool]:
    """The residuals, and whether their errors were stated. If not, the scatter from each to the
    next stands in, which a slow misfit does not inflate."""
    if not (stated := bool((sigma > 0).any())):
        steps = np.diff(misses[np.isfinite(misses)])
        sigma = np.sqrt(np.mean(steps**2) / 2) if steps.any() else np.ones(1)
    with np.errstate(all="ignore"):
        return real(misses / sigma), stated


def sigma_axis(residuals: Array, stated: bool) -> Axis:
    largest = float(np.fmax.reduce(np.abs(residuals), None, initial=0))
    most = max(1.15 * largest, _LEAST_SIGMAS_SHOWN)
    most = float(f"{most:.2g}")
    return Axis(label="residual (σ)" if stated else "residual / scatter", low=-most, high=most)


def _points(trace: Trace) -> _Points:
    """Those that can be drawn, in order of x."""
    x = real(trace.x).ravel()
    unknown = np.full(x.size, np.nan)

    def along_x(values: Any) -> Array:
        if values is None:
            return unknown
        flat = real(values).ravel()
        return flat if flat.size == x.size else flat.repeat(x.size) if flat.size == 1 else unknown

    y, fit, sigma, left_out = map(along_x, (trace.y, trace.fit, trace.sigma, trace.left_out))
    if trace.fit is None and trace.model:
        fit = along_x(trace.model(x))
    elif trace.corrected and trace.model:
        smooth = along_x(trace.model(x))
        y, fit = y - fit + smooth, smooth
    (order,) = np.isfinite(x + y).nonzero()
    order = order[x[order].argsort(kind="stable")]
    return _Points(x[order], y[order], fit[order], np.abs(sigma[order]), left_out[order] != 1)


def _means(points: _Points) -> _Points:
    """At each x, where there are several; or else the points as they are."""
    if len(points.x) < _LEAST_REPEATS or points.x[0] != points.x[1]:
        return points
    x, member, counts = np.unique(points.x, return_inverse=True, return_counts=True)
    if not (counts.min() >= _LEAST_REPEATS and points.used.all()):
        return points
    y, fit, variance = (
        np.bincount(member, each) / counts for each in (points.y, points.fit, points.sigma**2)
    )
    return _Points(x, y, fit, np.sqrt(variance / counts), counts > 0)


def _style(shown: NDArray[np.bool_]) -> Style:
    return "points" if len(shown) <= _MOST_BARS else "dots"


def _curve(trace: Trace, points: _Points) -> tuple[Style, Array, Array]:
    """Without a model, the fitted points are joined only if they are close enough to say how."""
    known = np.isfinite(points.fit)
    x, fit, model = points.x[known], points.fit[known], trace.model
    if model is None or len(x) > _POINTS_AS_FINE_AS_A_CURVE:
        places, member, counts = np.unique(x, return_inverse=True, return_counts=True)
        means = np.bincount(member, fit) / counts
        steps = np.diff(means)
        turns = np.count_nonzero(
            np.diff(steps[np.abs(steps) > _RIPPLE * np.ptp(np.append(steps, 0))] > 0)
        )
        if len(places) < max(_LEAST_POINTS_A_TURN * turns, _LEAST_POINTS_TO_JOIN):
            return "fit_points", x, fit
        if len(places) > _POINTS_AS_FINE_AS_A_CURVE:
            return "curve", places, means
        model = spline_through(places, means)
    if isinstance(model, StoredCurve):
        curve_x, curve_y = model
    else:
        reach = real(np.append(trace.x, trace.x_span)) if trace.model else x
        curve_x, curve_y = sampled(model, reach)
    drawn = np.isfinite(real(curve_x) + real(curve_y))
    return "curve", curve_x[drawn], curve_y[drawn]


def _residuals(points: Sequence[_Points], x: Scale) -> Residuals | None:
    layers, all_stated = [], True
    for colour, each in enumerate(points):
        sigmas, stated = in_sigmas(np.where(each.used, each.y - each.fit, np.nan), each.sigma)
        if (known := np.isfinite(sigmas)).any():
            heights, all_stated = sigmas[known].round(1).tolist(), all_stated and stated
            layers.append(
                Layer(style=_style(known), x=x.places(each.x[known]), y=heights, colour=colour)
            )
    if not layers:
        return None
    return Residuals(
        y=sigma_axis(np.concatenate([each.y for each in layers]), all_stated), layers=layers
    )
