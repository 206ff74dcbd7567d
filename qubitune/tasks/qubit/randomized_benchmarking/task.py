"""Measures the mean fidelity of a Clifford gate.

The sequence, the model and the rule that accepts it are in `routines/benchmarking.py`.
"""

from qubitune.model.parameters import AVERAGE_GATE_FIDELITY, DEPOLARIZING_RATE
from qubitune.tasks.routines.benchmarking import benchmarking_task

TASK = benchmarking_task(
    "RandomizedBenchmarking", AVERAGE_GATE_FIDELITY, DEPOLARIZING_RATE, interleaved=False
)
