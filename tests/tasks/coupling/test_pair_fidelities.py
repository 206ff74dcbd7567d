"""The tasks that measure a coupling without changing its gate, on the twin."""

from functools import cache

import numpy as np
import pytest

from benchmarks.couplings_baselines import QubexProcedure
from qubitune.api.figures.results import figure_of_finding
from qubitune.hardware.cost import pulses_of
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.routines.pairs.joint_readout import measure_joint
from qubitune.tasks.routines.pairs.pair import Pair
from tests.tasks.pair_bench import PairBench

TASKS = load_catalog().tasks
ZZ, BELL = TASKS["CheckStaticZZ"], TASKS["CheckBellState"]
BENCHMARK = TASKS["ZX90InterleavedRandomizedBenchmarking"]


def steady(*faults, **limits):
    bench = PairBench(2, "8-9", faults, **limits)
    for values in bench.qubit_values.values():
        values["t1_scatter"] = 0.0
    return bench


@cache
def gate():
    bench = steady()
    values = QubexProcedure(bench.twin, bench.target, bench.qubit_values).calibrate()
    return values | {"zx_rotation_rate": 0.001, "zx90_gate_time": 400.0}


def with_gate(*faults, too_strong=0.0, **limits):
    bench = steady(*faults, **limits)
    bench.stored |= gate()
    bench.stored["cr_amplitude"] *= 1 + too_strong
    return bench


def pull(bench, finding, name):
    value, error = finding.values[name]
    return abs(value - bench.true_values()[name]) / error


@pytest.mark.parametrize("single_shot", [False, True])
def test_joint_readout_follows_each_qubit_through_a_short_rest(single_shot):
    bench = steady()
    pair = Pair(bench.context(ZZ.spec, {"shots": 3000, "interval": 60_000}))
    angles_rad = np.outer(np.arange(24), [0.9, 2.1])
    turns = zip(pair.qubits, angles_rad.T, strict=True)
    sweep = pair.sweep(*(step for q, at in turns for step in (pair.x90(q), pair.x90(q, at))))
    joint = bench._drive(
        measure_joint(pair, pair.budget(0), sweep, single_shot=single_shot, references=8)
    )
    assert joint.start.min() < 0.8
    misses = (joint.z[:, :2] + joint.start[:, :2] * np.cos(angles_rad)) / joint.sigma[:, :2]
    assert 0.5 < np.sqrt(np.mean(misses**2)) < 2


@pytest.mark.parametrize(
    "faults",
    [(), ("coupling:8-9:weak_coupling",), ("coupling:8-9:collision_12=40MHz",), ("8:short_t1",)],
)
def test_static_zz_is_found_with_its_sign_at_any_size(faults):
    bench = steady(*faults)
    finding = bench.run(ZZ)
    assert all(pull(bench, finding, name) < 4 for name in finding.values)
    assert finding.values["static_zz_interaction"].error < 0.1
    assert faults or "qubit_qubit_coupling_strength" in finding.values


def test_no_static_zz_is_a_result_without_a_coupling_strength():
    finding = steady("coupling:8-9:missing_coupling").run(ZZ)
    assert finding.status == "SUCCESS" and list(finding.values) == ["static_zz_interaction"]


@pytest.mark.parametrize("too_strong", [0.0, -0.5])
def test_the_bell_fidelity_is_free_of_readout_and_warmth(too_strong):
    bench = with_gate(too_strong=too_strong)
    finding = bench.run(BELL, precision=3.0)
    assert pull(bench, finding, "bell_state_fidelity") < 3
    assert ("calibrating again" in finding.reason) == bool(too_strong)


@pytest.mark.parametrize(
    ("too_strong", "limits"), [(0.0, {}), (-0.2, {}), (0.0, {"interleaves_shots": False})]
)
def test_benchmarking_gives_the_true_error_and_says_whether_to_calibrate(too_strong, limits):
    bench = with_gate(too_strong=too_strong, **limits)
    finding = bench.run(BENCHMARK)
    assert bench.wrong_values() == [] and pull(bench, finding, "zx90_gate_fidelity") < 3.5
    assert pull(bench, finding, "two_qubit_gate_coherence_limit") < 3
    assert ("calibrating again" in finding.reason) == bool(too_strong)
    assert (bench.run(BENCHMARK, max_excess=0.7).status == "BEYOND_COHERENCE") == bool(too_strong)


def test_benchmarking_fits_an_upload():
    bench = with_gate(upload_pulses=200)
    assert bench.run(BENCHMARK).status == "SUCCESS" and bench.wrong_values() == []
    assert max(pulses_of(program).max() for program in bench.programs) <= 200


@pytest.mark.parametrize(("task", "status"), [(BELL, "NOT_ENTANGLED"), (BENCHMARK, "WRONG_GATE")])
def test_a_gate_that_does_nothing_gets_no_fidelity(task, status):
    finding = with_gate(too_strong=-0.999).run(task)
    assert (finding.status, finding.values) == (status, {})
    assert figure_of_finding(finding, task.spec.name).panels


@pytest.mark.parametrize("task", [ZZ, BELL, BENCHMARK])
def test_a_qubit_that_no_longer_answers_is_named(task):
    bench = with_gate()
    bench.stored["static_zz_interaction"] = -0.27
    bench.qubit_values["9"]["qubit_frequency"] += 0.6
    finding = bench.run(task)
    assert finding.status == "NO_SIGNAL" and "Q9" in finding.reason
