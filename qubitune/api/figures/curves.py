"""The panel of traces that share their axes: points, error bars, curves and residuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from qubitune.api.figures.axes import LARGEST, Scale, scale_over
from qubitune.api.figures.figure import Axis, Layer, Panel, Residuals, Style
from qubitune.tasks.task import Trace
from qubitune.tasks.traces.stored import Array, sampled

# More bars than this merge into a band that hides the points.
_MOST_BARS = 250
# Between a curve's turns. With fewer, the points do not say what lies between them.
_LEAST_POINTS_A_TURN = 2.8
_POINTS_AS_FINE_AS_A_CURVE = 500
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
    heights = [each.y + way * np.nan_to_num(each.sigma) for each in points for way in (-1, 1)]
    heights += [curve_y for _, _, curve_y in curves]
    x = scale_over(first.x_label, np.concatenate([each.x for each in points]), 0.025)
    y = scale_over(first.y_label, np.concatenate(heights), 0.06, first.log_y)

    def layer(style: Style, xs: Array, ys: Array, **more: Any) -> Layer:
        return Layer(style=style, x=x.places(xs), y=y.places(ys), **more)

    layers = []
    for colour, (trace, each, curve) in enumerate(zip(traces, points, curves, strict=True)):
        used, is_alone = each.used, len(traces) == 1
        has_bars = np.isfinite(each.sigma).all() and len(used) <= _MOST_BARS
        error = y.lengths(each.sigma[used]) if has_bars else None
        label = "" if is_alone else trace.label
        layers += [
            layer(*curve, colour=colour + is_alone, label="fit" * (curve[0] == "fit_points")),
            layer("points", each.x[used], each.y[used], error=error, label=label, colour=colour),
            layer("left_out", each.x[~used], each.y[~used], label="left out"),
        ]
    marks = {name: place for trace in traces for name, place in trace.marks.items()}
    layers += [
        Layer(style="guide", x=x.places([place] * 2), y=[y.axis.low, y.axis.high], label=name)
        for name, place in marks.items()
        if x.axis.low <= (place - x.origin) / x.unit <= x.axis.high
    ]
    title = first.panel or first.label
    if any(np.size(trace.x) != np.size(trace.y) for trace in traces):
        title += " (x and y differ in length)"
    shown = [each for each in layers if each.x]
    return Panel(title=title, x=x.axis, y=y.axis, layers=shown, residuals=_residuals(points, x))


def real(values: Any) -> Array:
    """Of IQ data, the magnitude. What cannot be drawn is NaN."""
    numbers = np.abs(values) if np.iscomplexobj(values) else np.asarray(values, dtype=float)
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
    most = max(1.15 * float(np.nanmax(np.abs(residuals), initial=0)), _LEAST_SIGMAS_SHOWN)
    most = float(f"{most:.2g}")
    return Axis(label="residual (σ)" if stated else "residual / scatter", low=-most, high=most)


def _points(trace: Trace) -> _Points:
    """Those that can be drawn, in order of x."""
    x = real(trace.x).ravel()

    def along_x(values: Any) -> Array:
        flat = real(np.nan if values is None else values).ravel()
        return np.broadcast_to(flat if flat.size in (1, x.size) else np.nan, x.size)

    y, fit, sigma, left_out = map(along_x, (trace.y, trace.fit, trace.sigma, trace.left_out))
    if trace.fit is None and trace.model:
        fit = along_x(trace.model(x))
    order = np.flatnonzero(np.isfinite(x + y))
    order = order[np.argsort(x[order], kind="stable")]
    return _Points(x[order], y[order], fit[order], np.abs(sigma[order]), left_out[order] != 1)


def _curve(trace: Trace, points: _Points) -> tuple[Style, Array, Array]:
    """Without a model, the fitted points are joined only if they are close enough to say how."""
    known = np.isfinite(points.fit)
    x, fit, model = points.x[known], points.fit[known], trace.model
    if model is None or len(x) > _POINTS_AS_FINE_AS_A_CURVE:
        places, member, counts = np.unique(x, return_inverse=True, return_counts=True)
        means = np.bincount(member, fit) / counts
        turns = np.count_nonzero(np.diff(np.diff(means) > 0))
        if len(places) < max(_LEAST_POINTS_A_TURN * turns, 3):
            return "fit_points", x, fit
        if len(places) > _POINTS_AS_FINE_AS_A_CURVE:
            return "curve", places, means
        model = scipy.interpolate.Akima1DInterpolator(places, means, method="makima")
    curve_x, curve_y = sampled(model, real(trace.x) if trace.model else x)
    drawn = np.isfinite(real(curve_y))
    return "curve", curve_x[drawn], curve_y[drawn]


def _residuals(points: Sequence[_Points], x: Scale) -> Residuals | None:
    layers, all_stated = [], True
    for colour, each in enumerate(points):
        sigmas, stated = in_sigmas(np.where(each.used, each.y - each.fit, np.nan), each.sigma)
        if (known := np.isfinite(sigmas)).any():
            heights, all_stated = np.round(sigmas[known], 1).tolist(), all_stated and stated
            layers.append(
                Layer(style="points", x=x.places(each.x[known]), y=heights, colour=colour)
            )
    if not layers:
        return None
    return Residuals(
        y=sigma_axis(np.hstack([each.y for each in layers]), all_stated), layers=layers
    )
