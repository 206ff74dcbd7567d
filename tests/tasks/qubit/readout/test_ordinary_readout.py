"""Warm qubits, noisy amplifiers, drifting lines and readouts that have got worse."""

from dataclasses import replace

import numpy as np
import pytest

import qubitune
from qubitune.hardware.program import Measure, Program, Repeat, Sweep
from qubitune.tasks.qubit.check_thermal_population.task import TASK as THERMAL
from qubitune.tasks.qubit.create_drag_hpi_pulse.task import TASK as DRAG_HPI
from tests.hardware.twins import true_pulse
from tests.tasks.backends import give_populations, tuned
from tests.tasks.bench import Bench
from tests.tasks.qubit.test_bringup_tasks import CLASSIFICATION, add_noise_burst, with_gate


def with_t1(seed, fault=None, **options):
    bench = tuned(seed, [f"0:{fault}"] if fault else [], **options)
    bench.stored["t1"] = bench.transmon.t1_ns / 1e3
    return bench


def filtered(bench, change):
    """Passes each job's shots, and its number, through `change`."""
    play = bench.play
    bench.play = lambda program: tuple(change(iq, len(bench.programs)) for iq in play(program))
    return bench


def test_a_rested_classification_allows_for_a_t1_that_the_probe_saw_short():
    bench = with_t1(2, interleaves_shots=False)
    assert bench.run(DRAG_HPI).status == "SUCCESS"
    bench.stored |= {"t1": 1.5 * bench.stored["t1"], "t1_scatter": 0.2}
    assert bench.run(CLASSIFICATION).status == "SUCCESS"
    counted = [each for each in bench.programs if each.points == 2]
    assert counted and all(each.rest_ns > 7.5e3 * bench.stored["t1"] for each in counted)


def thermal_sigmas(bench):
    value, error = bench.run(THERMAL).values["thermal_population"]
    assert bench.wrong_values() == []
    return (value - bench.transmon.thermal_population) / error


@pytest.mark.parametrize("ordered", [True, False])
def test_the_thermal_population_has_a_truthful_error_and_costs_little(ordered):
    benches = [with_t1(seed, interleaves_shots=ordered) for seed in range(20)]
    sigmas = [thermal_sigmas(bench) for bench in benches]
    assert abs(np.mean(sigmas)) < 0.7
    assert 0.55 < np.std(sigmas) < 1.4
    assert np.mean([bench.chip_seconds for bench in benches]) < 2


@pytest.mark.parametrize(
    "fault", ["no_parametric_amplifier=78%", "short_t1=4us", "narrow_resonator"]
)
def test_the_thermal_population_of_a_harder_qubit(fault):
    assert abs(thermal_sigmas(with_t1(1, fault))) < 3


def test_a_poor_flip_a_burst_or_noise_that_is_not_round_is_not_taken_for_heat():
    weak, burst, rng = with_t1(1), with_t1(1), np.random.default_rng(0)
    weak.stored["control_amplitude"] *= 0.7
    add_noise_burst(burst, (1,))
    noise = 0.2 * weak.twin.readout("0").noise
    oval = filtered(with_t1(1), lambda iq, _: iq + noise * rng.normal(size=iq.shape))
    assert np.abs([thermal_sigmas(bench) for bench in (weak, burst, oval)]).max() < 3


@pytest.mark.parametrize("fault", ["dead", "dead_readout_line", "no_parametric_amplifier=56%"])
def test_a_thermal_population_that_cannot_be_measured_is_left_out(fault):
    bench = Bench(1, faults=[f"0:{fault}"])
    bench.stored["t1"] = 40.0
    finding = bench.run(THERMAL)
    assert (finding.status, finding.values) == ("SUCCESS", {})
    assert finding.reason.startswith(("Not measured", "Too rough"))


def test_an_emulator_without_noise_has_no_heat():
    bench, rng = give_populations(with_t1(1)), np.random.default_rng(0)
    means, cold = bench.play, replace(bench.transmon, thermal_population=0.0)
    bench.twin.transmon = lambda *_: cold
    bench.play = lambda job: tuple(
        (rng.random((len(p), job.shots)) < p.real[:, None]) + 0j for p in means(job)
    )
    assert bench.run(THERMAL).values["thermal_population"].value < 0.002


def test_the_classifier_holds_at_the_phase_of_the_last_round():
    bench = with_gate("no_parametric_amplifier=80%", seed=3)
    line = bench.twin.readout("0")
    drifting = replace(line, line=replace(line.line, drift_rad_per_job=np.radians(8)))
    bench.twin.readout = lambda _: drifting
    assert bench.run(CLASSIFICATION).status == "SUCCESS"
    assert bench.wrong_values() == []

    found, history = bench.stored, {"jobs": bench.history["jobs"] - 2}
    flip = Repeat((true_pulse(bench.twin, "pi"),), np.arange(2))
    read = Measure(found["readout_frequency"], found["readout_amplitude"], 384.0)
    program = Program((Sweep((flip,), read),), 40_000, 2e6, single_shot=True)
    (iq,) = bench.twin.simulate("0", program, history, ())
    high = ((iq * np.exp(-1j * found["readout_angle"])).real > found["readout_threshold"]).mean(1)
    said = found["readout_fidelity_0"], found["readout_fidelity_1"]
    assert (1 - high[0], high[1]) == pytest.approx(said, abs=0.015)


def test_a_chip_with_no_parametric_amplifier_passes_without_a_pause(tmp_path):
    faults = ["all:no_parametric_amplifier"]
    with qubitune.Lab("twin-16", placed_faults=faults, state=tmp_path, use_ray=False) as lab:
        ramsey = {"candidates": ["qubit_frequency"], "run_parameters": {"frequency_only": True}}
        tasks = ("CreateDRAGHPIPulse", "ReadoutClassification")
        nodes = [{"task": "CheckRamsey", **ramsey}, *({"task": task} for task in tasks)]
        report = lab.run({"nodes": nodes}, targets="0-7", quiet=True)
        assert lab.wrong_commits(report) == []
    assert not report.needs_a_person
    for qubit in report.qubits.values():
        assert qubit.committed["average_readout_fidelity"] < 0.81


def test_tuneup_optimises_the_readout_only_where_its_fidelity_has_fallen(tmp_path):
    faults = ["0:moved_resonator=-3MHz"]
    with qubitune.Lab("twin-16", placed_faults=faults, state=tmp_path, use_ray=False) as lab:
        before = lab.backend.initial_values()["0"]["average_readout_fidelity"]
        first = lab.run("tuneup", targets="0", quiet=True)
        assert lab.wrong_commits(first) == []
        second = lab.run("tuneup", targets="0", quiet=True).qubits["0"]
    moved = first.qubits["0"]
    assert list(moved.node_path[-3:]) == ["classification", "readout_amplitude", "classification"]
    assert moved.committed["average_readout_fidelity"] > before - 0.01
    assert {"readout_frequency", "readout_threshold", "thermal_population"} <= set(moved.committed)
    assert second.transition == "pass"
    assert "readout_amplitude" not in second.node_path


def test_a_fall_that_no_setting_mends_is_stored_after_one_try(tmp_path):
    with qubitune.Lab("twin-16", seed=1, state=tmp_path, use_ray=False) as lab:
        before = lab.run("tuneup", targets="0", quiet=True).qubits["0"].committed
    faults = ["0:no_parametric_amplifier=72%"]
    with qubitune.Lab(
        "twin-16", seed=1, placed_faults=faults, state=tmp_path, use_ray=False
    ) as lab:
        report = lab.run("tuneup", targets="0", quiet=True)
        assert lab.wrong_commits(report) == []
    qubit = report.qubits["0"]
    assert (qubit.transition, qubit.node_path.count("readout_amplitude")) == ("pass", 1)
    assert qubit.committed["average_readout_fidelity"] < before["average_readout_fidelity"] - 0.05


def test_a_warm_neighbour_at_a_collision_is_not_counted_as_readout_error():
    # Its neighbours shift this qubit by 13 and 15 MHz, each in 4 % of the shots.
    bench = tuned(2, target="33", share=0.25, chip="twin-64")
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3}
    assert bench.run(DRAG_HPI).status == bench.run(CLASSIFICATION).status == "SUCCESS"
    assert sum(abs(each.zz_ghz) > 0.012 for each in bench.transmon.neighbours) == 2
    assert bench.wrong_values() == []
