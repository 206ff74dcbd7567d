"""A task result's fitted traces, their figure, and the raw readings behind them."""

import io
import textwrap
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.ledger.raw import RawStore
from qubitune.model.errors import NotFoundError
from qubitune.model.record import Record
from qubitune.model.session.action import Action

_MOST_PANELS = 8
_DRAWING = threading.Lock()  # Matplotlib is not thread-safe.


class TraceData(Record):
    """Null stands for a number that is not finite."""

    label: str
    x_label: str
    x: list[float | None]
    y: list[float | None]
    fit: list[float | None] | None = None


class RawReadings(Record):
    """A stretch of one sweep's IQ readings, flattened row by row."""

    sweeps: int
    shape: list[int]
    total: int
    i: list[float | None]
    q: list[float | None]


def traces_of(raw: RawStore, action: Action) -> list[TraceData]:
    if action.result is None or action.result.traces is None:
        return []
    arrays, notes = raw.get(action.result.traces)
    return [
        TraceData(
            label=note["label"],
            x_label=note["x_label"],
            **{
                axis: _numbers(arrays[f"{index}.{axis}"])
                for axis in ("x", "y", "fit")
                if f"{index}.{axis}" in arrays
            },
        )
        for index, note in enumerate(notes)
    ]


def readings_of(
    raw: RawStore, action: Action, job: int, sweep: int, start: int, limit: int
) -> RawReadings:
    if job >= len(action.jobs) or (digest := action.jobs[job].raw_data) is None:
        raise NotFoundError(f"job {job} of this result has no readings")
    sweeps = list(raw.get(digest)[0].values())
    if sweep >= len(sweeps):
        raise NotFoundError(f"the job has {len(sweeps)} sweeps, counted from 0")
    stretch = sweeps[sweep].ravel()[start : start + limit]
    return RawReadings(
        sweeps=len(sweeps),
        shape=list(sweeps[sweep].shape),
        total=sweeps[sweep].size,
        i=_numbers(stretch.real),
        q=_numbers(stretch.imag),
    )


def figure_of(raw: RawStore, action: Action, simulated: bool) -> bytes:
    if action.result is None or not (traces := traces_of(raw, action)):
        raise NotFoundError("this result has no figure, as nothing was fitted")
    headline = f"{action.proposal.task_name} on qubit {action.proposal.qid}"
    headline += " (simulated)" * simulated + f": {action.result.status}"
    return drawn(traces, "\n".join([headline, *textwrap.wrap(action.result.reason, 100)]))


def drawn(traces: Sequence[TraceData], title: str) -> bytes:
    """A PNG of the last traces, which are those that the status rests on."""
    with _DRAWING:
        return _png(traces[-_MOST_PANELS:], title)


def _png(traces: Sequence[TraceData], title: str) -> bytes:
    from matplotlib.figure import Figure

    columns = min(len(traces), 2)
    rows = -(-len(traces) // columns)
    figure = Figure(figsize=(8, 1.2 + 2.8 * rows), layout="constrained")
    for index, trace in enumerate(traces, 1):
        axes = figure.add_subplot(rows, columns, index)
        x, y = np.array(trace.x, dtype=float), np.array(trace.y, dtype=float)
        axes.plot(x, y, ".", markersize=4, label="data")
        if trace.fit:
            order = np.argsort(x)
            axes.plot(x[order], np.array(trace.fit, dtype=float)[order], label="fit")
            axes.legend(fontsize="small")
        axes.set_title(trace.label, fontsize="medium", parse_math=False)
        axes.set_xlabel(trace.x_label, parse_math=False)
        axes.ticklabel_format(axis="x", useOffset=False)
    figure.suptitle(title, fontsize="medium", parse_math=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _numbers(values: NDArray[Any]) -> list[float | None]:
    numbers: list[float | None] = np.where(np.isfinite(values), values, None).ravel().tolist()  # type: ignore[call-overload]
    return numbers
