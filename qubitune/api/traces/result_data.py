"""A task result's fitted traces, and the raw readings behind them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.api.figures.results import stored_traces
from qubitune.ledger.raw import RawFiles, RawStore
from qubitune.model.errors import NotFoundError
from qubitune.model.record import Record
from qubitune.model.session.action import Action
from qubitune.tasks.task import Clouds, Map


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


def traces_of(raw: RawFiles, action: Action) -> list[TraceData]:
    """Each row of a map is a trace. Single shots are none: the readings have those."""
    found = []
    for each in stored_traces(raw, action):
        if isinstance(each, Clouds):
            continue
        rows = [(each.label, each.y, each.fit)]
        if isinstance(each, Map):
            fits = [None] * len(each.y) if each.fit is None else each.fit
            labels = [f"{each.label}, {each.y_label} {place:g}" for place in each.y]
            rows = list(zip(labels, each.z, fits, strict=True))
        found += [
            TraceData(
                label=label,
                x_label=each.x_label,
                x=_numbers(each.x),
                y=_numbers(y),
                fit=None if fit is None else _numbers(fit),
            )
            for label, y, fit in rows
        ]
    return found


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


def _numbers(values: NDArray[Any]) -> list[float | None]:
    numbers: list[float | None] = np.where(np.isfinite(values), values, None).ravel().tolist()  # type: ignore[call-overload]
    return numbers
