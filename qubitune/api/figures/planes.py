"""The panels of what fills a plane: maps, and clouds of single shots."""

import cmath

import numpy as np

from qubitune.api.figures.axes import Scale, scale_over
from qubitune.api.figures.curves import in_sigmas, real, sigma_axis
from qubitune.api.figures.figure import Cells, Layer, Panel
from qubitune.tasks.task import Clouds, Map
from qubitune.tasks.traces.stored import Array

# One wild shot would otherwise shrink the clouds to a dot.
_SHOTS_IN_VIEW = (0.002, 0.998)


def map_panels(sweep: Map) -> list[Panel]:
    """The data; and if it was fitted, the fit in the same colours, and the residuals."""
    columns, rows = np.argsort(sweep.x), np.argsort(sweep.y)
    x_edges, y_edges = _edges(real(sweep.x)[columns]), _edges(real(sweep.y)[rows])
    x, y = scale_over(sweep.x_label, x_edges, 0), scale_over(sweep.y_label, y_edges, 0)
    marks = []
    for name, place in sweep.marks.items():
        points = real(place).reshape(2, -1)
        xs, ys = points[:, np.isfinite(points).all(axis=0)]
        if len(xs):
            is_one = len(xs) == 1
            marks.append(
                Layer(
                    style="star" if is_one else "rings", x=x.places(xs), y=y.places(ys), label=name
                )
            )

    def panel(title: str, values: Array, scale: Scale, diverging: bool = False) -> Panel:
        cells = Cells(
            x_edges=x.places(x_edges),
            y_edges=y.places(y_edges),
            values=[
                np.where(np.isnan(row), None, scale.places(row)).tolist()  # type: ignore[call-overload]
                for row in values[np.ix_(rows, columns)]
            ],
            scale=scale.axis,
            diverging=diverging,
        )
        return Panel(
            title=title, x=x.axis, y=y.axis, cells=cells, layers=[] if diverging else marks
        )

    z = real(sweep.z)
    colours = scale_over(sweep.z_label, z, 0, sweep.log_z)
    if sweep.fit is None:
        return [panel(sweep.label, z, colours)]
    fit = real(sweep.fit)
    sigmas, stated = in_sigmas(z - fit, real(np.nan if sweep.sigma is None else sweep.sigma))
    return [
        panel(sweep.label, z, colours),
        panel(f"{sweep.label}: fit", fit, colours),
        panel(
            f"{sweep.label}: residuals", sigmas.round(1), Scale(sigma_axis(sigmas, stated)), True
        ),
    ]


def _edges(centres: Array) -> Array:
    if len(centres) == 1:
        return np.asarray(centres + np.array([-0.5, 0.5]) * (0.01 * abs(centres[0]) or 1.0))
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def cloud_panel(clouds: Clouds) -> Panel:
    states = {name: shots[np.isfinite(real(shots))] for name, shots in clouds.shots.items()}
    every = np.concatenate([np.empty(0), *states.values()])
    parts = (every.real, every.imag) if every.size else ([0.0], [0.0])
    (left, bottom), (right, top) = np.quantile(parts, _SHOTS_IN_VIEW, axis=1)
    middle = complex(left + right, bottom + top) / 2
    half = 0.56 * max(right - left, top - bottom) or 1.0
    x = scale_over("I", [middle.real - half, middle.real + half], 0)
    y = scale_over("Q", [middle.imag - half, middle.imag + half], 0)
    layers = []
    for colour, (name, shots) in enumerate(states.items()):
        away = shots - middle
        seen = shots[np.maximum(np.abs(away.real), np.abs(away.imag)) < half]
        xs, ys = x.places(seen.real), y.places(seen.imag)
        layers.append(Layer(style="dots", x=xs, y=ys, label=name, colour=colour))
    if clouds.threshold is not None and np.isfinite(clouds.threshold + clouds.angle_rad):
        axis = cmath.exp(1j * clouds.angle_rad)
        line = axis * (
            clouds.threshold - (middle / axis).real + np.linspace(-1.5j, 1.5j, 301) * half
        )
        line = middle + line[np.maximum(np.abs(line.real), np.abs(line.imag)) <= half]
        if line.size:
            xs, ys = x.places(line.real[[0, -1]]), y.places(line.imag[[0, -1]])
            layers.append(Layer(style="guide", x=xs, y=ys, label="threshold"))
    return Panel(title=clouds.label, x=x.axis, y=y.axis, layers=layers, square=True)
