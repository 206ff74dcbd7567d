"""The tasks that measure a tunable coupling without changing its gate, on the twin."""

from functools import cache

import pytest

from qubitune.tasks.catalog import load_catalog
from tests.tasks.flux.true_gate import true_czs
from tests.tasks.pair_bench import PairBench

TASKS = load_catalog().tasks
BELL, BENCHMARK = TASKS["CheckCZBellState"], TASKS["CZInterleavedRandomizedBenchmarking"]
LEAKY = 0.004


def steady():
    bench = PairBench(2, "5-7", chip="twin-flux-16")
    for values in bench.qubit_values.values():
        values["t1_scatter"] = 0.0
    return bench


@cache
def gates():
    return true_czs(steady(), (0.0, LEAKY))


def with_gate(imbalance=0.0):
    bench = steady()
    bench.stored |= gates()[imbalance]
    return bench


def pulls(bench, finding):
    assert finding.status == "SUCCESS", finding.reason
    true = bench.true_values()
    return {n: abs(v - true[n]) / error for n, (v, error) in finding.values.items() if n in true}


def test_the_static_zz_gives_the_coupling_strength():
    bench = steady()
    found = pulls(bench, bench.run(TASKS["CheckStaticZZ"]))
    assert len(found) == 2 and max(found.values()) < 3.5


@pytest.mark.parametrize("turned_rad", [0.0, 0.9])
def test_the_bell_fidelity_follows_the_gate(turned_rad):
    bench = with_gate()
    bench.stored["cz_partner_phase"] += turned_rad
    assert pulls(bench, bench.run(BELL, precision=2.0))["bell_state_fidelity"] < 3


def test_benchmarking_gives_the_true_error_and_a_limit_with_the_pulses_dephasing():
    bench = with_gate()
    found = pulls(bench, finding := bench.run(BENCHMARK))
    assert len(found) == 3 and max(found.values()) < 3.5 and bench.wrong_values() == []
    assert "gain little" in finding.reason


def test_leakage_does_not_add_up_from_gate_to_gate():
    bench = with_gate(LEAKY)
    finding = bench.run(BENCHMARK)
    error, true = 1 - finding.values["cz_gate_fidelity"].value, bench.true_values()
    assert true["cz_leakage"] > 0.004
    assert error == pytest.approx(1 - true["cz_gate_fidelity"], rel=0.12)


def test_a_pulse_that_does_nothing_entangles_nothing():
    bench = with_gate()
    bench.stored |= {"cz_amplitude": 1e-3, "cz_second_amplitude": -1e-3}
    finding = bench.run(BELL)
    assert (finding.status, finding.values) == ("NOT_ENTANGLED", {})
