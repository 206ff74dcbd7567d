"""The figure of an analysis, accepted or not."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qubitune.api.figures.figure import Figure
from qubitune.api.figures.results import panels_of
from qubitune.tasks.analysis import KINDS, Analysis
from qubitune.tasks.task import Clouds, Trace
from qubitune.tasks.traces.fitted import histogram_trace, trace_of

_MOST_DOTS = 2000


def figure_of_analysis(analysis: Analysis, subject: str = "") -> Figure:
    title = f"{subject or analysis.kind}: {analysis.status}"
    if analysis.accepted:
        title += f", {KINDS[analysis.kind].quantity.replace('_', ' ')} {analysis.value_text}"
    is_shots = analysis.kind == "readout" and len(analysis.y)
    panels = panels_of(
        [*_clouds(analysis), *_histograms(analysis)] if is_shots else [trace_of(analysis, "")]
    )
    return Figure(title=title, caption=analysis.reason, failed=not analysis.accepted, panels=panels)


def save_plot(analysis: Analysis, path: Path, title: str = "") -> None:
    figure_of_analysis(analysis, title).save(path)


def _clouds(analysis: Analysis) -> list[Clouds]:
    if not analysis.iq.imag.any():
        return []
    states = {f"Prepared in {state}": analysis.iq[analysis.x == state] for state in (0, 1)}
    shots = {name: each[:: len(each) // _MOST_DOTS + 1] for name, each in states.items()}
    rule = [
        analysis.quantities[name].value for name in ("angle", "threshold") if analysis.quantities
    ]
    return [Clouds("Single shots", shots, *rule)]


def _histograms(analysis: Analysis) -> list[Trace]:
    # One wild shot would otherwise put all the others in a single bin.
    low, high = np.quantile(analysis.y, (0.002, 0.998)).tolist()
    edges = np.linspace(low, high, 61)
    threshold = analysis.quantities.get("threshold")
    counts = (np.histogram(analysis.y[analysis.x == state], edges)[0] for state in (0, 1))
    return [
        replace(
            histogram_trace(f"Prepared in {state}", (edges[1:] + edges[:-1]) / 2, 1.0 * each),
            marks={"threshold": threshold.value} if threshold else {},
        )
        for state, each in enumerate(counts)
    ]
