import numpy as np
import pytest

from qubitune.hardware.program import Play
from qubitune.tasks.qubit.create_drag_hpi_pulse.task import TASK as DRAG_HPI
from qubitune.tasks.qubit.randomized_benchmarking.task import TASK as PLAIN
from qubitune.tasks.qubit.x90_interleaved_randomized_benchmarking.task import TASK as INTERLEAVED
from qubitune.tasks.routines.clifford import clifford_group
from tests.tasks.backends import invert_phases, tuned


def calibrated(seed, faults=()):
    bench = tuned(seed, faults)
    assert bench.run(DRAG_HPI).status == "SUCCESS"
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}
    return bench


def test_the_cliffords_form_a_group_with_one_pulse_each_on_average():
    group, pulse = clifford_group(), Play(5.0, 0.1, 16.0)
    assert (np.sort(group.then, axis=1) == np.arange(24)).all()
    pulses = [block.count(pulse) for block in group.blocks(pulse)]
    assert (sum(pulses), max(pulses)) == (24, 2)


@pytest.mark.parametrize("length", [0, 1, 4, 2405])
def test_random_sequences_differ_but_have_equally_many_pulses(length):
    group, pulse = clifford_group(), Play(5.0, 0.1, 16.0)
    pulses = np.array([block.count(pulse) for block in group.blocks(pulse)])
    draws = np.array([group.draw(length, np.random.default_rng(seed)) for seed in range(4)])
    assert draws.shape == (4, length) and (pulses[draws].sum(axis=1) == length).all()
    if length > 24:
        assert np.mean(draws[0] == draws[1]) == pytest.approx(1 / 24, abs=0.015)
        assert np.bincount(draws[:, : length // 2].ravel()) == pytest.approx([200] * 24, abs=55)


@pytest.mark.parametrize(
    ("task", "name", "seeds"),
    [(PLAIN, "average_gate_fidelity", 16), (INTERLEAVED, "x90_gate_fidelity", 6)],
)
def test_the_gate_error_agrees_with_the_true_one_within_its_uncertainty(task, name, seeds):
    pulls = []
    for seed in range(seeds):
        # The truth is for neighbours at rest, and warm ones add to the error that is measured.
        bench = calibrated(seed, ["coupling:0-1,0-2:missing_coupling"])
        value, error = bench.run(task).values[name]
        pulls.append((value - bench.true_values()[name]) / error)
        assert bench.wrong_values() == []
    assert np.max(np.abs(pulls)) < 3.5
    assert abs(np.mean(pulls)) < 3 / np.sqrt(seeds)
    assert 0.4 < np.std(pulls) < 1.6


@pytest.mark.parametrize("gain", [1.02, 1.1])
def test_a_poor_gate_is_reported_as_poor(gain):
    # The sequences of a gate so far off differ widely, so that a run may end too rough to keep.
    kept = []
    for bench in map(calibrated, range(4)):
        bench.stored["drag_hpi_amplitude"] *= gain
        del bench.found["drag_hpi_amplitude"], bench.found["drag_hpi_beta"]
        if bench.run(PLAIN).status == "SUCCESS":
            kept.append(bench.found["average_gate_fidelity"])
            assert bench.wrong_values() == []
    assert len(kept) >= 2 and max(kept) < 1 - 2.5e-4


def test_inverted_phases_give_the_same_fidelity():
    bench = invert_phases(calibrated(2))
    assert bench.run(PLAIN).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_a_detuned_qubit_is_not_benchmarked():
    bench = calibrated(0)
    bench.stored["qubit_frequency"] += 1e-3
    assert bench.run(PLAIN).status == "FREQUENCY_MISMATCH"


def test_a_short_lived_qubits_error_is_known_well_enough_to_keep_its_limit():
    for seed in range(4):
        bench = calibrated(seed, ["0:short_t1=8us"])
        value, error = bench.run(PLAIN).values["average_gate_fidelity"]
        # Measured 4.5 sigma too high, and 12 % more beside warm neighbours, it is still right.
        assert 1.12 * np.exp(4.5 * error / (1 - value)) < 1.5
