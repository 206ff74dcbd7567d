"""Fidelities of a healthy qubit whose warm neighbours shift it by 10 to 20 MHz."""

import numpy as np
import pytest

from qubitune.tasks.catalog import load_catalog
from tests.tasks.bench import Bench

TASKS = load_catalog().tasks


def measured_and_true(seed, qubit, task, name, times, **given):
    bench = Bench(seed, qubit, chip="twin-64", share=0.25, may_join=True)
    assert max(abs(each.zz_ghz) for each in bench.transmon.neighbours) > 0.01
    for first in ("CheckRabi", "CheckRamsey", "CreateHPIPulse", "CreateDRAGHPIPulse"):
        bench.run(TASKS[first], restless=True)
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}
    bench.stored["t1_scatter"] = 0.0
    values = [bench.run(TASKS[task], **given).values[name].value for _ in range(times)]
    return np.mean(values), bench.true_values()[name]


@pytest.mark.parametrize(("seed", "qubit"), [(601, "40"), (603, "21")])
def test_a_benchmark_gives_the_gates_own_error(seed, qubit):
    benchmark = "RandomizedBenchmarking", "average_gate_fidelity"
    measured, true = measured_and_true(seed, qubit, *benchmark, times=4, restless=True)
    assert 1 - measured == pytest.approx(1 - true, rel=0.22)


def test_a_rested_classification_does_not_count_failed_flips():
    classification = "ReadoutClassification", "average_readout_fidelity"
    measured, true = measured_and_true(601, "41", *classification, times=8)
    assert measured == pytest.approx(true, abs=0.0035)
