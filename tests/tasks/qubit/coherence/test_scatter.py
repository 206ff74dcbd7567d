"""Qubits whose T1 or frequency changes from job to job."""

import math

import numpy as np
import pytest

import qubitune
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.routines.scatter import Aim, Pool
from qubitune.tasks.task import Estimate
from tests.tasks.backends import tuned

TASKS = load_catalog().tasks
T1, RAMSEY = TASKS["CheckT1"], TASKS["CheckRamsey"]
AIM = Aim(error=8.0, limit=50.0, usual_scatter=30.0)


def test_rounds_that_agree_by_chance_seldom_settle_on_a_wrong_mean():
    rng, chances = np.random.default_rng(0), []
    for _ in range(200):
        pool = Pool(AIM).adding(Estimate(rng.normal(0, 30), 3.0))
        while not pool.is_settled:
            pool = pool.adding(Estimate(rng.normal(0, 30), 3.0))
        chances.append(math.erfc(50 / 30 * math.sqrt(len(pool.rounds) / 2)))
    # After one round the chance would be 10 %, and after two 2 %.
    assert np.mean(chances) < 1e-3


def test_steady_rounds_settle_soon_and_a_jump_starts_afresh():
    pools = [Pool(AIM, tuple(Estimate(x, 3.0) for x in [1, -2, 2][:n])) for n in (1, 2, 3)]
    assert [pool.is_settled for pool in pools] == [False, False, True]
    assert len(pools[-1].adding(Estimate(90, 3.0)).rounds) == 4
    assert pools[-1].adding(Estimate(200, 3.0)).rounds == (Estimate(200, 3.0),)


@pytest.mark.parametrize("ordered", [True, False])
def test_a_scattering_t1_gives_its_mean_in_every_task_that_feels_it(ordered):
    bench = tuned(1, ["0:t1_scatter"], interleaves_shots=ordered)
    finding = bench.run(T1)
    (t1, error), (scatter, _) = finding.values["t1"], finding.values["t1_scatter"]
    assert scatter == finding.metrics["scatter"] == pytest.approx(0.2, abs=0.07)
    assert error / t1 > scatter / math.sqrt(len(bench.programs))
    assert "scatter by" in finding.reason
    for name in ("CheckT2Echo", "CheckRamsey", "CreateDRAGHPIPulse", "RandomizedBenchmarking"):
        assert bench.run(TASKS[name]).status == "SUCCESS"
    assert bench.wrong_values() == []


@pytest.mark.parametrize("frequency_only", [True, False])
def test_a_scattering_frequency_gives_its_mean(frequency_only):
    bench = tuned(2, ["0:frequency_scatter"])
    finding = bench.run(RAMSEY, frequency_only=frequency_only)
    scatter_mhz = finding.values["frequency_scatter"].value
    assert scatter_mhz == finding.metrics["scatter_mhz"] == pytest.approx(0.03, abs=0.016)
    error_mhz = 1e3 * finding.values["qubit_frequency"].error
    assert error_mhz > scatter_mhz / math.sqrt(len(bench.programs))
    assert "scatters by" in finding.reason and bench.wrong_values() == []


def test_a_long_lived_qubit_is_followed_many_fringes_from_the_drive():
    bench = tuned(286, ["0:frequency_scatter=40kHz"])
    bench.stored |= {"t1": 115.0, "t2_star": 105.0, "t1_scatter": 0.0}
    assert bench.run(RAMSEY).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_a_steady_qubit_loses_its_stored_scatter_and_spares_the_echo():
    bench = tuned(2)
    bench.stored |= {"t1_scatter": 0.2, "frequency_scatter": 0.03}
    bench.run(T1), bench.run(RAMSEY, frequency_only=True)
    assert bench.found["t1_scatter"] == bench.found["frequency_scatter"] == 0
    assert len(bench.programs) < 18
    bench.programs.clear()
    assert bench.run(TASKS["CheckT2Echo"]).status == "SUCCESS"
    assert len(bench.programs) <= 4


@pytest.mark.parametrize(
    ("task", "fault"), [(T1, "t1_scatter=70%"), (RAMSEY, "frequency_scatter=300kHz")]
)
def test_a_scatter_too_large_to_average_yields_nothing(task, fault):
    assert tuned(1, [f"0:{fault}"]).run(task).values == {}


@pytest.mark.parametrize(("task", "stored"), [(T1, "t1_scatter"), (RAMSEY, "frequency_scatter")])
def test_fixed_shots_yield_nothing_for_a_qubit_that_is_known_to_scatter(task, stored):
    bench = tuned(2)
    assert stored not in bench.run(task, shots=2048).values and bench.found
    bench.stored[stored] = 0.2
    finding = bench.run(task, shots=2048)
    assert not finding.values and "can average" in finding.reason


@pytest.mark.parametrize("granted", [True, False])
def test_a_plan_commits_the_scatter_if_it_may_and_passes_if_not(granted, tmp_path):
    plan = {"nodes": [{"task": "CheckT1"}]}
    if not granted:
        plan["grant"] = {"output_bounds": {"t1_scatter": {"minimum": 1.0}}}
    faults = ["0:t1_scatter"]
    with qubitune.Lab("twin-16", placed_faults=faults, state=tmp_path, use_ray=False) as lab:
        qubit = lab.run(plan, targets="0", quiet=True).qubits["0"]
    assert set(qubit.committed) == ({"t1", "t1_scatter"} if granted else {"t1"})
    assert qubit.truth.get("t1_scatter") == (0.2 if granted else None)
