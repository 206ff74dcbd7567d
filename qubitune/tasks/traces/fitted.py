"""The trace that shows an analysis."""

import numpy as np

from qubitune.tasks.analysis import KINDS, Analysis
from qubitune.tasks.task import Trace

_AXIS_LABELS = {
    "time_ns": "time (ns)",
    "frequency_ghz": "frequency (GHz)",
    "n_cliffords": "Cliffords",
}


def trace_of(analysis: Analysis, label: str, x_label: str = "", y_label: str = "signal") -> Trace:
    """Its points with their scatter, its curve, and the place that it found."""
    axis = KINDS[analysis.kind].axis
    marks = {f"line {rank}": line.centre for rank, line in enumerate(analysis.lines, 1)}
    if len(marks) == 1:
        marks = {"centre": analysis.lines[0].centre}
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
