"""The phases of the first round and of the last, each less the straight line of a flat pulse."""

from collections.abc import Sequence

import numpy as np

from qubitune.tasks.analysis import fit_separable
from qubitune.tasks.qubit.check_flux_step_response.phases import CryoscopePhases
from qubitune.tasks.qubit.check_flux_step_response.response import (
    CryoscopeModel,
    CryoscopeRound,
    Tail,
    best_tail,
)
from qubitune.tasks.task import Trace

_X_LABEL = "flux pulse's length (ns)"


def traces_of(rounds: Sequence[CryoscopeRound]) -> tuple[Trace, ...]:
    first, last = rounds[0], rounds[-1]
    # Judged against the predistortion that it played, the last round's model is a straight line.
    traces = _traces(last, last.played, "As accepted" if last.is_flat else "Last round")
    return traces if first is last else (*_traces(first, best_tail(rounds), "As stored"), *traces)


def contrast_of(model: CryoscopeModel, phases: CryoscopePhases) -> Trace:
    single = model.pulses.counts == 1
    lengths_ns, sizes = model.pulses.lengths_ns[single], np.abs(phases.phasors[single])
    return Trace(
        "Signal", _X_LABEL, lengths_ns, sizes, y_label="contrast", sigma=phases.noise, y_span=(0, 1)
    )


def _traces(seen: CryoscopeRound, line: Tail, panel: str) -> tuple[Trace, ...]:
    model, (_, lengths_ns, counts) = seen.model, seen.model.pulses
    basis = list(model.basis(line, seen.played))
    fit = fit_separable(lambda: basis, seen.phases_rad, sigma=seen.sigma_rad())
    straight_rad = np.dot(fit.coefficients, model.basis(line, line))
    each = np.sign(basis[-1][-1]) / np.maximum(counts, 1)
    kinds = {"One pulse": counts == 1, "Each pulse of a train": counts > 1}
    shown = {label: kind & np.isfinite(seen.phases_rad) for label, kind in kinds.items()}
    return tuple(
        Trace(
            label,
            _X_LABEL,
            lengths_ns[own],
            ((seen.phases_rad - straight_rad) * each)[own],
            ((fit.curve - straight_rad) * each)[own],
            y_label="phase less a line (rad)",
            sigma=np.abs(seen.errors_rad * each)[own],
            panel=panel,
        )
        for label, own in shown.items()
        if own.any()
    )
