from dataclasses import replace

import pytest

from qubitune.hardware.gate_forms import gate_shape
from qubitune.hardware.program import Play, walk
from qubitune.model.grant import Bound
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


@pytest.mark.parametrize(
    ("task", "form"),
    [
        (DRAG_PI, {"drag_pi_length": 48.0}),
        (DRAG_PI, {"drag_pi_length": 40.0, "drag_pi_sigma": 0.2, "drag_pi_lowered": 0.0}),
        (DRAG_HPI, {"drag_hpi_length": 40.0, "drag_hpi_sigma": 0.25, "drag_hpi_lowered": 0.0}),
        (HPI, {"hpi_length": 30.0, "hpi_ramp": 4.0}),
        (PI, {"pi_length": 60.0, "pi_ramp": 0.0}),
    ],
)
def test_a_gate_keeps_the_labs_length_and_envelope(task, form):
    bench = tuned(3)
    bench.stored |= form
    name, length_ns = next(iter(form.items()))
    assert bench.run(task).values[name].value == length_ns
    assert bench.wrong_values() == []
    played = {
        (step.shape, step.duration_ns)
        for program in bench.programs
        for sweep in program.sweeps
        for step in walk(sweep.steps)
        if isinstance(step, Play)
    }
    assert played == {(gate_shape(name.removesuffix("_length"), form), length_ns)}


@pytest.mark.parametrize("excess", [1.02, 1.5, 3.0])
def test_a_gate_beyond_the_amplitude_limit_is_lengthened_no_more_than_needed(excess):
    limit = tuned().run(DRAG_PI).values["drag_pi_amplitude"].value / excess
    bench = tuned(max_amplitude=limit)
    finding = bench.run(DRAG_PI)
    assert "lengthened from 24 ns" in finding.reason
    assert 0.8 * limit < bench.found["drag_pi_amplitude"] < 0.92 * limit
    assert bench.wrong_values() == []


def test_a_gate_is_lengthened_only_within_the_grant_and_never_from_a_given_length():
    limit = tuned().run(DRAG_PI).values["drag_pi_amplitude"].value / 1.45
    bench = tuned(max_amplitude=limit)
    assert bench.run(DRAG_PI, drag_pi_duration=24).status == "AMPLITUDE_LIMIT"
    bench.output_bounds = {"drag_pi_length": Bound(maximum=33.0)}
    refused = bench.run(DRAG_PI)
    assert (refused.status, "only to 33 ns" in refused.reason) == ("AMPLITUDE_LIMIT", True)
    bench.output_bounds = {"drag_pi_length": Bound(maximum=37.0)}
    assert bench.run(DRAG_PI).values["drag_pi_length"].value == 36


def test_stale_pulses_give_no_wrong_gate():
    for seed in range(8):
        bench = Bench(seed)
        bench.stored["qubit_frequency"] = bench.transmon.frequency_ghz
        assert bench.run(DRAG_HPI).status == "SUCCESS"
        assert bench.wrong_values() == []


@pytest.mark.parametrize("task", [HPI, PI], ids=lambda task: task.spec.name)
@pytest.mark.parametrize("anharmonicity_ghz", [-0.08, -0.1, -0.12, -0.2])
def test_a_flat_top_is_right_on_a_qubit_that_its_stark_shift_tilts(task, anharmonicity_ghz):
    bench = tuned(2)
    weakly_anharmonic = replace(bench.transmon, anharmonicity_ghz=anharmonicity_ghz)
    bench.twin.transmon = lambda *_: weakly_anharmonic
    assert bench.run(task, precision=2).status == "SUCCESS"
    name = task.spec.outputs[0].parameter.name
    assert bench.found[name] == pytest.approx(bench.true_values()[name], rel=0.002)
