import pytest

from qubitune.tasks.qubit.check_chevron.task import TASK as CHEVRON
from qubitune.tasks.qubit.check_rabi.task import TASK as RABI
from tests.tasks.backends import tuned
from tests.tasks.bench import Bench

EITHER_WAY = pytest.mark.parametrize("restless", [False, True])


@EITHER_WAY
@pytest.mark.parametrize("seed", range(6))
def test_stale_values_give_a_right_amplitude_and_a_clean_fit(seed, restless):
    bench = Bench(seed)
    finding = bench.run(RABI, restless=restless)
    assert {program.single_shot for program in bench.programs} == {restless}
    assert finding.status == "SUCCESS"
    assert finding.r2 >= 0.9
    assert bench.wrong_values() == []


@EITHER_WAY
def test_a_detuning_does_not_pass_for_a_stronger_drive(restless):
    # Taken at face value, the oscillation would be 6 % too fast.
    bench = Bench(faults=["0:ramsey_alias=4.5MHz"])
    finding = bench.run(RABI, restless=restless)
    assert finding.metrics["detuning_mhz"] == pytest.approx(4.5, abs=0.5)
    assert bench.found and bench.wrong_values() == []


@pytest.mark.parametrize("fault", ["weak_drive=0.25", "strong_drive=4", "long_t1=500us"])
def test_it_adapts_without_a_recovery(fault):
    bench = Bench(1, faults=[f"0:{fault}"])
    assert bench.run(RABI, target_r2=0).status == "SUCCESS"
    assert len(bench.programs) > 1
    assert bench.wrong_values() == []


@pytest.mark.parametrize("mhz", [15, -15, 70, -70])
def test_a_detuned_qubit_is_noticed_and_found_by_the_chevron(mhz):
    bench = Bench(2, faults=[f"0:detuned={mhz}MHz"])
    noticed = bench.run(RABI)
    assert noticed.status in (("FREQUENCY_MISMATCH",) if abs(mhz) == 15 else ("NO_SIGNAL",))
    assert not noticed.values
    assert bench.run(CHEVRON).metrics["detuning_mhz"] == pytest.approx(mhz, abs=1)
    assert bench.found == {}
    assert bench.run(RABI).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_the_chevron_searches_where_it_is_told():
    bench = Bench(faults=["0:detuned=280MHz"])
    assert bench.run(CHEVRON).status != "SUCCESS"
    finding = bench.run(CHEVRON, detuning_range=(0.2, 0.3))
    assert finding.metrics["detuning_mhz"] == pytest.approx(280, abs=1)


@pytest.mark.parametrize("fault", ["detuned=9MHz", "dead", "short_t1=100ns"])
def test_a_failure_without_rests_is_confirmed_with_them(fault):
    rested, restless = (Bench(2, faults=[f"0:{fault}"]) for _ in range(2))
    assert restless.run(RABI, restless=True).status == rested.run(RABI).status != "SUCCESS"
    assert restless.programs[0].single_shot and not restless.programs[-1].single_shot


@EITHER_WAY
@pytest.mark.parametrize("seed", range(3))
def test_the_two_photon_line_is_not_taken_for_the_qubit(seed, restless):
    bench = tuned(seed)
    bench.stored["qubit_frequency"] += bench.transmon.anharmonicity_ghz / 2
    bench.stored["control_amplitude"] *= 3.5
    assert bench.run(RABI, restless=restless).status != "SUCCESS"
    if bench.run(CHEVRON).status == "SUCCESS":
        true_ghz = bench.transmon.frequency_ghz
        assert bench.stored["qubit_frequency"] == pytest.approx(true_ghz, abs=1e-3)


def test_an_oscillation_that_dies_at_once_is_a_rapid_decay():
    assert tuned(faults=["0:short_t1=100ns"]).run(RABI).status == "RAPID_DECAY"


def test_a_qubit_with_two_frequencies_far_apart_does_not_pass():
    assert tuned(faults=["0:defect=25MHz"]).run(RABI).status in (
        "BEATING_PATTERN",
        "FREQUENCY_MISMATCH",
    )


def test_a_drive_too_weak_for_the_amplitude_limit_is_named():
    bench = Bench(faults=["0:weak_drive=0.2"], max_amplitude=0.15)
    assert "too weak" in bench.run(RABI).reason
    assert bench.run(CHEVRON).status == "AMPLITUDE_LIMIT"


def test_a_fixed_sweep_is_played_as_given():
    bench = Bench()
    finding = bench.run(RABI, time_range=(0, 400), points=51, shots=2048, interval=200e3)
    (program,) = bench.programs
    assert (program.shots, program.rest_ns) == (2048, 200e3)
    assert finding.traces[0].x.tolist() == list(range(0, 401, 8))
    assert bench.found and bench.wrong_values() == []
