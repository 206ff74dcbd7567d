"""Measures the mean fidelity of a Clifford gate."""

from qubitune.model.parameters import AVERAGE_GATE_FIDELITY, DEPOLARIZING_RATE
from qubitune.tasks.routines.benchmarking import benchmarking_task

TASK = benchmarking_task(
    "RandomizedBenchmarking", AVERAGE_GATE_FIDELITY, DEPOLARIZING_RATE, interleaved=False
)
