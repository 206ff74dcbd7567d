"""Measures the fidelity of the X90 gate alone.

The sequence, the model and the rule that accepts it are in `routines/benchmarking.py`.
"""

from qubitune.model.parameters import X90_DEPOLARIZING_RATE, X90_GATE_FIDELITY
from qubitune.tasks.routines.benchmarking import benchmarking_task

TASK = benchmarking_task(
    "X90InterleavedRandomizedBenchmarking",
    X90_GATE_FIDELITY,
    X90_DEPOLARIZING_RATE,
    interleaved=True,
)
