"""The periodic baseline of a watch: `tuneup` repeated evenly, in the same share of the time.

Each tune-up is ideal, which favours the baseline: it gives every qubit its true frequency and its
best gates, all at one moment, and the first does so as the count begins.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from qubitune.hardware.backend import DRIFT_S
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.drift.in_spec import QubitOverTime, sample_times_s
from qubitune.hardware.twin.drift.paths import HOUR_S
from qubitune.hardware.twin.truth import DRAG_GATES, is_dead


def periodic_out_of_spec_hours(
    twin: Twin,
    qubits: Iterable[str],
    hours: float,
    tuneup_chip_seconds: float,
    share: float,
    drift_at_start_s: float = 0.0,
) -> float:
    """Simulated qubit-hours."""
    span_s = drift_at_start_s, drift_at_start_s + hours * HOUR_S
    samples_s, tuneups_s = sample_times_s(*span_s), np.arange(*span_s, tuneup_chip_seconds / share)
    firsts, total = np.searchsorted(samples_s, tuneups_s).tolist(), 0.0
    for qubit in qubits:
        stored = [_perfect_values(twin, qubit, drift_s) for drift_s in tuneups_s]
        out = QubitOverTime(twin, qubit, samples_s).out_of_spec(firsts, stored)
        total += hours * float(np.mean(out.frequency | out.gates))
    return total


def _perfect_values(twin: Twin, qubit: str, drift_s: float) -> dict[str, float]:
    transmon = replace(twin.transmon(qubit, {DRIFT_S: drift_s}, 0), neighbours=())
    values = {"qubit_frequency": transmon.frequency_ghz}
    for name in () if is_dead(twin, qubit) else DRAG_GATES:
        amplitude, beta = gates.best_drag(transmon, gates.GATES[name])
        values |= {f"{name}_amplitude": amplitude, f"{name}_beta": beta}
    return values
