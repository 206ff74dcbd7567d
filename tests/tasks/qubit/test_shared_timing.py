"""Rabi, Ramsey, the gates and the benchmark choose timings that other qubits' rounds can join."""

from collections import defaultdict
from functools import cache
from unittest import mock

import numpy as np
import pytest

from qubitune.hardware.alignment import rhythm_of
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.qubit.check_t1 import restless as restless_t1
from qubitune.tasks.routines.noise import errors_of
from tests.tasks.backends import tuned
from tests.tasks.bench import Bench

TASKS = load_catalog().tasks
QUBITS = 10
STEPS = {
    "rested_rabi": ("CheckRabi", {"target_r2": 0.75}),
    "rabi": ("CheckRabi", {"restless": True, "target_r2": 0.75}),
    "frequency": ("CheckRamsey", {"restless": True, "frequency_only": True}),
    "hpi": ("CreateHPIPulse", {"restless": True}),
    "drag_hpi": ("CreateDRAGHPIPulse", {"restless": True}),
    "drag_pi": ("CreateDRAGPIPulse", {"restless": True}),
    "benchmark": ("RandomizedBenchmarking", {"restless": True}),
    "t2_star": ("CheckRamsey", {"restless": True}),
}


@cache
def played():
    """For each step, the programs of each qubit in a first tune-up, and then in a second."""
    programs = defaultdict(list)
    benches = [Bench(seed, may_join=True) for seed in range(QUBITS)]
    for bench in benches * 2:
        for step, (name, given) in STEPS.items():
            if step == "benchmark":
                t1_us, echo_us = bench.transmon.t1_ns / 1e3, bench.transmon.t2_echo_ns / 1e3
                bench.stored |= {"t1": t1_us, "t2_echo": echo_us, "t1_scatter": 0.0}
            before = len(bench.programs)
            assert bench.run(TASKS[name], **given).status == "SUCCESS"
            programs[step].append(bench.programs[before:])
        assert bench.wrong_values() == []
    return programs


def timings(programs):
    distinct = []
    for rhythm in map(rhythm_of, programs):
        if not any(map(rhythm.beside, distinct)):
            distinct.append(rhythm)
    return len(distinct)


@pytest.mark.parametrize("step", STEPS)
def test_the_first_rounds_of_all_qubits_can_be_joined_whatever_is_stored(step):
    assert timings(own[0] for own in played()[step]) == 1


def test_rounds_for_the_frequency_have_one_timing():
    assert timings(each for own in played()["frequency"] for each in own) == 1


@pytest.mark.parametrize(
    ("step", "most"),
    [("rabi", 1.1), ("frequency", 3.3), ("benchmark", 1.3), ("t2_star", 3.2)],
)
def test_few_jobs_are_enough(step, most):
    """It takes three to rule out a scatter in frequency."""
    jobs = np.reshape([len(own) for own in played()[step]], (2, QUBITS)).mean(axis=1)
    assert jobs.max() <= most


def test_a_qubit_that_scatters_averages_its_echo_on_its_own_shorter_sweep():
    bench = tuned(3, ["0:t1_scatter"], may_join=True)
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t1_scatter": 0.2}
    assert bench.run(TASKS["CheckT2Echo"], restless=True).status == "SUCCESS"
    assert bench.wrong_values() == []
    longest_ns = bench.programs[-1].sweeps[0].durations_ns.max()
    assert len(bench.programs) > 3 and longest_ns < 2 * bench.transmon.t2_echo_ns < 170e3


def test_a_round_of_t1_whose_error_is_widened_by_chance_does_not_make_the_next_one_long():
    bench, widths = tuned(3, may_join=True), iter([1, 1, 2.5])
    with mock.patch.object(
        restless_t1, "errors_of", lambda fit: np.multiply(errors_of(fit), next(widths, 1))
    ):
        assert bench.run(TASKS["CheckT1"], restless=True).status == "SUCCESS"
    assert bench.wrong_values() == []
    shots = [each.shots for each in bench.programs]
    assert len(shots) > 3 and max(shots) < 2 * shots[0]
