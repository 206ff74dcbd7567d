import pytest

from qubitune.tasks.qubit.create_drag_hpi_pulse.task import TASK as DRAG_HPI
from qubitune.tasks.qubit.create_drag_pi_pulse.task import TASK as DRAG_PI
from qubitune.tasks.qubit.create_hpi_pulse.task import TASK as HPI
from qubitune.tasks.qubit.create_pi_pulse.task import TASK as PI
from tests.tasks.backends import invert_phases, tuned
from tests.tasks.bench import Bench

GATES = pytest.mark.parametrize("task", [HPI, PI, DRAG_HPI, DRAG_PI], ids=lambda t: t.spec.name)


@GATES
@pytest.mark.parametrize("gain", [1.0, 0.75, 1.25])
def test_a_gate_is_found_from_a_rough_amplitude(task, gain):
    bench = tuned(4)
    bench.stored["control_amplitude"] *= gain
    assert bench.run(task).status == "SUCCESS"
    assert bench.wrong_values() == []


@GATES
def test_a_stale_frequency_yields_no_gate(task):
    bench = tuned(5)
    bench.stored["qubit_frequency"] += 0.3e-3
    finding = bench.run(task)
    assert (finding.status, finding.values) == ("FREQUENCY_MISMATCH", {})
    assert finding.metrics["detuning_mhz"] == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("khz", [90, -90])
def test_a_small_detuning_does_not_pass_for_an_error_in_beta(khz, is_inverted):
    bench = invert_phases(tuned(1)) if is_inverted else tuned(1)
    bench.stored["qubit_frequency"] += khz / 1e6
    beta = bench.run(DRAG_HPI, precision=2).values["drag_hpi_beta"].value
    # Uncorrected, it would be about 20 % off.
    assert beta == pytest.approx(bench.true_values()["drag_hpi_beta"], rel=0.06)


def test_beta_comes_out_negative_on_a_backend_that_conjugates_its_pulses():
    usual = tuned(2).run(DRAG_HPI).values["drag_hpi_beta"].value
    conjugated = invert_phases(tuned(2), beta_too=True).run(DRAG_HPI).values["drag_hpi_beta"].value
    assert conjugated == pytest.approx(-usual, rel=0.12)


def test_another_length_is_calibrated_and_reported():
    bench = tuned()
    assert bench.run(DRAG_PI, drag_pi_duration=40).values["drag_pi_length"].value == 40
    assert bench.wrong_values() == []


def test_a_gate_beyond_the_amplitude_limit_is_refused():
    bench = tuned(max_amplitude=0.15)
    assert bench.run(DRAG_PI).status == "AMPLITUDE_LIMIT"
    assert bench.run(DRAG_PI, drag_pi_duration=48).status == "SUCCESS"


def test_stale_values_alone_give_no_wrong_gate():
    for seed in range(8):
        bench = Bench(seed)
        bench.run(DRAG_HPI)
        assert bench.wrong_values() == []
