"""What holds for every tune-up task, and the plan that they make up."""

import importlib

import numpy as np
import pytest

import qubitune
from qubitune.hardware.program import Play, Wait, walk
from tests.tasks.backends import give_constant, give_populations, tuned
from tests.tasks.bench import Bench

TASKS = {
    name: importlib.import_module(f"qubitune.tasks.qubit.{name}.task").TASK
    for name in (
        "check_chevron",
        "check_ramsey",
        "check_rabi",
        "create_hpi_pulse",
        "create_pi_pulse",
        "create_drag_hpi_pulse",
        "create_drag_pi_pulse",
        "check_t1",
        "check_t2_echo",
        "randomized_benchmarking",
        "x90_interleaved_randomized_benchmarking",
    )
}
EVERY_TASK = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


@EVERY_TASK
@pytest.mark.parametrize("how", ["dead", "dead_readout_line", "zeros", "constant"])
def test_no_signal_yields_no_value(task, how):
    if how.startswith("dead"):
        bench = Bench(faults=[f"0:{how}"])
    else:
        bench = give_constant(Bench(), 0 if how == "zeros" else 0.3 - 0.1j)
    finding = bench.run(task)
    assert finding.status in ("NO_SIGNAL", "NO_FRINGES")
    assert not finding.values and np.isfinite([finding.r2, *finding.metrics.values()]).all()


@pytest.mark.parametrize("mhz", [3, -3])
def test_exact_populations_of_a_short_lived_qubit_are_calibrated_on_the_grid(mhz):
    bench = give_populations(Bench(faults=["0:short_t1=3us"]))
    bench.stored["qubit_frequency"] = bench.transmon.frequency_ghz + mhz / 1e3
    for task in TASKS.values():
        assert bench.run(task).status == "SUCCESS", task.spec.name
    assert bench.wrong_values() == []
    steps = (step for job in bench.programs for sweep in job.sweeps for step in walk(sweep.steps))
    assert not any(np.any(step.duration_ns % 2) for step in steps if isinstance(step, Play | Wait))


@pytest.mark.parametrize("name", ["check_ramsey", "check_rabi", "create_hpi_pulse", "check_t1"])
@pytest.mark.parametrize("job", [0, 1])
@pytest.mark.parametrize("size", [2, 30])
def test_a_burst_of_noise_in_any_round_is_outlasted(name, job, size):
    bench, rng = tuned(2), np.random.default_rng(0)
    noise = size * bench.twin.readout("0").noise

    def play(program, quiet=bench.play):
        scale = noise / np.sqrt(program.shots) * (len(bench.programs) == job + 1)
        return tuple(iq + scale * rng.normal(size=(len(iq), 2)) @ [1, 1j] for iq in quiet(program))

    bench.play = play
    assert bench.run(TASKS[name]).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_tuneup_saves_what_can_be_saved_and_names_the_rest(tmp_path):
    faults = ["1:detuned=15MHz", "2:frequency_jump=2MHz", "3:dead", "4:defect=1MHz"]
    with qubitune.Lab("twin-16", placed_faults=faults, state=tmp_path, use_ray=False) as lab:
        report = lab.run("tuneup", targets="0-4", quiet=True)
        assert lab.wrong_commits(report) == []
        stored = lab.stored("0-2")
    assert not [
        (q, n) for q in stored for n in report.qubits[q].committed if stored[q].values[n].suspect
    ]
    assert set(report.needs_a_person) == {"3", "4"}
    assert "Nothing responds" in report.qubits["3"].reason
    assert "beat" in report.qubits["4"].reason
    assert not report.qubits["3"].committed and not report.qubits["4"].committed
    assert "chevron" in report.qubits["1"].node_path
    assert "chevron" not in report.qubits["0"].node_path
    ran = {q: "/".join(report.qubits[q].node_path) for q in "02"}
    assert (ran["0"].count("rabi"), ran["0"].count("drag_pi")) == (1, 1)
    assert ran["2"].count("drag_pi") == 2, "the gates were not measured again after the jump"
    assert set(report.qubits["0"].committed) >= {
        *("qubit_frequency", "control_amplitude", "hpi_amplitude", "t1", "t2_echo", "t2_star"),
        *("drag_hpi_amplitude", "drag_hpi_beta", "drag_pi_amplitude", "drag_pi_beta"),
        *("average_readout_fidelity", "average_gate_fidelity"),
        *("t1_scatter", "frequency_scatter", "parity_splitting"),
    }


@pytest.mark.parametrize("tasks", [["CheckRabi", "CheckRamsey"], ["CheckT1"], ["CheckRabi"]])
def test_a_short_plan_from_stale_values_commits_only_right_values(tasks, tmp_path):
    with qubitune.Lab("twin-16", seed=1, state=tmp_path, use_ray=False) as lab:
        report = lab.run({"nodes": [{"task": task} for task in tasks]}, targets="0-2", quiet=True)
        assert all(outcome.committed for outcome in report.qubits.values())
        assert lab.wrong_commits(report) == []


def test_an_ordinary_gate_on_r2_passes_the_rabi_of_the_built_in_plans():
    # With only the shots that the amplitude needs, some of these fall below 0.75.
    found = [Bench(seed).run(TASKS["check_rabi"], target_r2=0.75) for seed in (0, 33, 97)]
    assert min(finding.r2 for finding in found) >= 0.75


@pytest.mark.parametrize(("t2_star", "ordered"), [("1us", False), ("3us", True)])
def test_a_short_t2_star_stops_no_task(t2_star, ordered):
    bench = Bench(1, faults=[f"0:short_t2_star={t2_star}"], interleaves_shots=ordered)
    for task in TASKS.values():
        assert bench.run(task).status == "SUCCESS", task.spec.name
    # Warm neighbours take a little more.
    assert 0.9 < bench.true_values()["t2_star"] / float(t2_star[0]) < 1
    assert bench.wrong_values() == []


@pytest.mark.parametrize("name", ["check_rabi", "create_pi_pulse", "create_drag_pi_pulse"])
def test_compression_near_full_scale_biases_no_amplitude(name):
    bench = tuned(32, ["0:weak_drive=0.071"])
    assert bench.transmon.compression > 0.25
    bench.stored["control_amplitude"] *= 0.88
    ((parameter, (value, error)), *_) = bench.run(TASKS[name]).values.items()
    assert value > 0.5
    assert value == pytest.approx(bench.true_values()[parameter], abs=3.5 * error)
