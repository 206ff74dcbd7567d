"""The biases that a job plays with, and a qubit's memory of them, which its truth needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import History
from qubitune.hardware.program import Bias, Sweep
from qubitune.hardware.twin.flux.wiring import Biases
from qubitune.model.chip import key_of
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.values.dependence import biased_in

_START = "bias:"
# Of each line. A history is saved whole with every job, and a campaign changes a bias less often.
_CHANGES_KEPT = 32


def by_bias(sweep: Sweep, target: str) -> Iterator[tuple[NDArray[np.int64], Biases]]:
    """The points of a sweep in the simple form that share their `Bias` steps' levels."""
    swept = {s.channel.qubit or target: s.level for s in sweep.steps if isinstance(s, Bias)}
    levels = np.column_stack([np.broadcast_to(each, sweep.points) for each in swept.values()])
    distinct, which = np.unique(levels, axis=0, return_inverse=True)
    for at, row in enumerate(distinct.tolist()):
        yield np.flatnonzero(which == at), dict(zip(swept, row, strict=True))


def stored_biases(by_key: Mapping[str, float]) -> dict[str, float]:
    return {qubit: by_key[key_of(qubit, FLUX_BIAS.name)] for qubit in biased_in(by_key)}


def remember(history: History, biases: Biases) -> None:
    """Notes those of its latest job that differ from the job before."""
    changes = _changes(history)
    for qubit, bias in biases.items():
        earlier = changes[qubit]
        if not earlier or earlier[max(earlier)] != bias:
            history[f"{_START}{qubit}:{history['jobs']:.0f}"] = bias
            if len(earlier) >= _CHANGES_KEPT:
                del history[f"{_START}{qubit}:{min(earlier)}"]


def remembered(history: History, after_jobs: float) -> dict[str, float]:
    """Those of the last of its first `after_jobs` jobs, as far as they are still known."""
    return {
        qubit: by_job[max(jobs)]
        for qubit, by_job in _changes(history).items()
        if (jobs := [job for job in by_job if job <= after_jobs])
    }


def _changes(history: History) -> defaultdict[str, dict[int, float]]:
    changes = defaultdict[str, dict[int, float]](dict)
    for key, bias in history.items():
        if key.startswith(_START):
            _, qubit, job = key.split(":")
            changes[qubit][int(job)] = bias
    return changes
