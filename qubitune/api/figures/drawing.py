"""Draws a figure with Matplotlib. The console's `figure.js` draws the same in a browser."""

import textwrap
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.gridspec import SubplotSpec

from qubitune.api.figures.figure import Axis, Cells, Figure, Layer, Panel, Style

# Those who confuse red and green can tell these apart.
_COLOURS = ("#0b57a4", "#e08a00", "#00906a", "#b8508f", "#56b4e9", "#7a5c00")
_NEUTRAL, _FAILED = "#1b2430", "#a8330b"
_STYLES: dict[Style, dict[str, Any]] = {
    "points": {"marker": "o", "markersize": 3, "zorder": 3},
    "left_out": {"marker": "x", "color": _FAILED},
    "curve": {"linestyle": "-", "linewidth": 1.3},
    "fit_points": {"marker": "_", "markersize": 8, "markeredgewidth": 1.5},
    "rings": {"marker": "o", "markersize": 3, "markerfacecolor": "white", "markeredgewidth": 0.5},
    "dots": {"marker": "o", "markersize": 3, "markeredgewidth": 0, "alpha": 0.55},
    "guide": {"linestyle": "--", "linewidth": 0.9},
    "star": {"marker": "*", "markersize": 13, "markerfacecolor": "white", "zorder": 4},
}
# Above the axes, where it hides no point.
_LEGEND: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 3,
    "frameon": False,
    "fontsize": 8,
    "borderaxespad": 0,
    "handletextpad": 0.3,
    "columnspacing": 1,
}
# The last are those that the status rests on.
_MOST_PANELS = 9
_CHARACTERS_AN_INCH = 12


def drawn(figure: Figure) -> matplotlib.figure.Figure:
    panels = figure.panels[-_MOST_PANELS:]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, width = -(-len(panels) // columns), max(4.4 * columns, 7.0)
    lines = [figure.title, *textwrap.wrap(figure.caption, int(_CHARACTERS_AN_INCH * width))]
    if len(panels) < len(figure.panels):
        lines.append(f"The last {len(panels)} of {len(figure.panels)} panels")
    size = width, 0.2 * len(lines) + 4 * rows
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        canvas = matplotlib.figure.Figure(figsize=size, dpi=100, layout="constrained")
        grid = canvas.add_gridspec(rows, columns)
        for index, panel in enumerate(panels):
            _draw_panel(canvas, grid[index], panel)
        colour = _FAILED if figure.failed else _NEUTRAL
        canvas.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10, color=colour)
    return canvas


def _draw_panel(canvas: matplotlib.figure.Figure, place: SubplotSpec, panel: Panel) -> None:
    if panel.residuals:
        strips = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0)
        main = canvas.add_subplot(strips[0])
        bottom = canvas.add_subplot(strips[1], sharex=main)
        main.tick_params(labelbottom=False)
        bottom.axhspan(-2, 2, color="#e7eaee")
        bottom.axhline(0, color="#98a1ad", linewidth=0.8)
        _draw_layers(bottom, panel.residuals.y, panel.residuals.layers)
    else:
        main = bottom = canvas.add_subplot(place)
    if panel.cells:
        _draw_cells(canvas, main, panel.cells)
    _draw_layers(main, panel.y, panel.layers)
    bottom.set(xlabel=panel.x.label, xlim=(panel.x.low, panel.x.high))
    bottom.xaxis.set(major_locator=ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    bottom.ticklabel_format(axis="x", useOffset=False)
    if panel.x.names:
        bottom.set_xticks(range(len(panel.x.names)), panel.x.names)
    if panel.square:
        main.set_box_aspect(1)
    handles, labels = main.get_legend_handles_labels()
    if named := dict(zip(labels, handles, strict=True)):
        main.legend(named.values(), named.keys(), **_LEGEND)
    pad = 6 + 12 * -(-len(named) // _LEGEND["ncols"])
    main.set_title(panel.title, fontsize=10, loc="left", pad=pad)


def _draw_layers(axes: Axes, y: Axis, layers: list[Layer]) -> None:
    for layer in layers:
        colour = _NEUTRAL if layer.colour is None else _COLOURS[layer.colour % len(_COLOURS)]
        style: dict[str, Any] = {"linestyle": "", "color": colour} | _STYLES[layer.style]
        axes.plot(layer.every_x, layer.y, label=layer.label or "_", **style)
        if layer.error:
            ends = np.subtract(layer.y, layer.error), np.add(layer.y, layer.error)
            axes.vlines(layer.x, *ends, color=colour, linewidth=0.8, alpha=0.7)
    axes.set(ylabel=y.label, yscale="log" if y.log else "linear", ylim=(y.low, y.high))
    if y.log:
        _tick_plainly(axes.yaxis, y)
    else:
        axes.ticklabel_format(axis="y", useOffset=False)


def _draw_cells(canvas: matplotlib.figure.Figure, axes: Axes, cells: Cells) -> None:
    scale = cells.scale
    mesh = axes.pcolormesh(
        cells.x_edges,
        cells.y_edges,
        np.array(cells.values, dtype=float),
        norm=(colors.LogNorm if scale.log else colors.Normalize)(scale.low, scale.high),
        cmap="RdBu_r" if cells.diverging else "viridis",
    )
    bar = canvas.colorbar(mesh, ax=axes, label=scale.label, pad=0.02)
    if scale.log:
        _tick_plainly(bar.ax.yaxis, scale)


def _tick_plainly(ticks: "matplotlib.axis.Axis", axis: Axis) -> None:
    """0.5, where a logarithmic axis would write five times a power of ten."""
    steps = (1.0,) if axis.high > 300 * axis.low else (1.0, 2.0, 5.0)
    ticks.set_major_locator(
        ticker.LogLocator(subs=steps) if axis.high > 8 * axis.low else ticker.MaxNLocator(6)
    )
    ticks.set_major_formatter("{x:g}")
    ticks.set_minor_formatter(ticker.NullFormatter())
