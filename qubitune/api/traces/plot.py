"""Draws an analysis, accepted or not."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qubitune.tasks.analysis import KINDS, Analysis

_AXIS_LABELS = {
    "time_ns": "time (ns)",
    "frequency_ghz": "frequency (GHz)",
    "n_cliffords": "Cliffords",
}


def save_plot(analysis: Analysis, path: Path, title: str = "") -> None:
    figure = Figure(figsize=(7.5, 5.2), layout="constrained")
    if analysis.kind == "readout":
        main = figure.subplots()
        _draw_shots(main, analysis)
    else:
        main, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        _draw_sweep(main, below, analysis)
    if main.get_legend_handles_labels()[0]:
        main.legend(fontsize="small")
    headline = f"{analysis.status}"
    if analysis.accepted:
        quantity = KINDS[analysis.kind].quantity.replace("_", " ")
        headline += f": {quantity} {analysis.value_text}"
    main.set_title(
        "\n".join([title or analysis.kind, headline, *textwrap.wrap(analysis.reason, 85)]),
        loc="left",
        fontsize="medium",
        color="black" if analysis.accepted else "firebrick",
        parse_math=False,
    )
    figure.savefig(path, dpi=110)


def _draw_sweep(main: Axes, below: Axes, analysis: Analysis) -> None:
    x, y, curve = analysis.x, analysis.y, analysis.curve
    left_out = np.isin(x, analysis.glitches)
    main.plot(x[~left_out], y[~left_out], ".", label="data")
    if left_out.any():
        main.plot(x[left_out], y[left_out], "x", color="firebrick", label="left out")
    if curve is not None:
        main.plot(x, curve, "-" if analysis.accepted else "--", label="fit")
        below.plot(x[~left_out], (y - curve)[~left_out], ".")
    places = [line.centre for line in analysis.lines]
    if analysis.kind in ("drag", "rabi_amplitude") and analysis.value is not None:
        places.append(analysis.value)
    for place in places:
        main.axvline(place, color="grey", linewidth=0.8)
    below.axhline(0, color="grey", linewidth=0.8)
    axis = KINDS[analysis.kind].axis
    main.set_ylabel("signal")
    below.set(xlabel=_AXIS_LABELS.get(axis, axis), ylabel="residual")
    below.ticklabel_format(axis="x", useOffset=False)


def _draw_shots(axes: Axes, analysis: Analysis) -> None:
    axes.set(xlabel="signal along the axis between the states", ylabel="shots")
    if not len(analysis.y):
        return
    # One wild shot would otherwise put all the others in a single bin.
    low, high = np.quantile(analysis.y, (0.002, 0.998)).tolist()
    for state in (0, 1):
        shots = analysis.y[analysis.x == state]
        axes.hist(shots, 60, range=(low, high), histtype="step", label=f"prepared {state}")
    if threshold := analysis.quantities.get("threshold"):
        axes.axvline(threshold.value, color="grey", linewidth=0.8, label="threshold")
