"""Tasks on a controller whose uploads, pulses and changes of frequency cost time."""

import pytest

from qubitune.hardware.backend import FrequencyChanges
from qubitune.hardware.cost import pulses_of, uploads
from qubitune.tasks.catalog import load_catalog
from tests.tasks.backends import invert_phases, tuned
from tests.tasks.bench import Bench
from tests.tasks.qubit.test_bringup_tasks import bring_up, from_design

TASKS = load_catalog().tasks
SWEEPERS = dict.fromkeys(("drive_changes", "readout_changes"), FrequencyChanges.EVEN_STEPS)


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("mhz", [0.05, 0.7, -2.0, 9.0])
def test_ramsey_finds_which_way_the_qubit_lies_in_one_upload_a_round(mhz, is_inverted):
    bench = tuned(2, **SWEEPERS)
    bench.stored["qubit_frequency"] += mhz / 1e3
    bench = invert_phases(bench) if is_inverted else bench
    assert bench.run(TASKS["CheckRamsey"], frequency_only=True).status == "SUCCESS"
    assert bench.wrong_values() == []
    assert {uploads(program, bench.capabilities) for program in bench.programs} == {1}


def test_bringup_keeps_to_few_uploads_and_to_the_bands():
    bands = {"drive_bands": {"0": (7.55, 8.2)}, "readout_bands": {"0": (10.07, 10.42)}}
    bench = from_design(seed=1, **SWEEPERS, **bands)
    bring_up(bench)
    # The most is for four resonators, each with three drive scans and their lead-ins.
    assert max(uploads(program, bench.capabilities) for program in bench.programs) <= 28


def test_benchmarking_trades_pulses_for_shots_and_fits_an_upload():
    def run(**limits):
        bench = tuned(3, **limits)
        assert bench.run(TASKS["CreateDRAGHPIPulse"]).status == "SUCCESS"
        bench.programs.clear()
        assert bench.run(TASKS["RandomizedBenchmarking"]).status == "SUCCESS"
        assert bench.wrong_values() == []
        return pulses_of(bench.programs[0]), bench.programs[0].shots

    (free, few_shots), (costly, more_shots) = run(), run(pulse_seconds=5e-4)
    assert costly.sum() < free.sum() / 2 and more_shots > 2 * few_shots
    assert run(upload_pulses=500)[0].max() <= 500 < free.max()


def test_a_task_ends_by_itself_before_its_uploads_use_up_its_time():
    bench = Bench(faults=["0:long_t1=500us"], load_seconds=60.0)
    finding = bench.run(TASKS["CheckT2Echo"], precision=5)
    assert finding.status in ("TOO_NOISY", "OUT_OF_WINDOW")
    assert len(bench.programs) > 1 and bench.chip_seconds <= 240
