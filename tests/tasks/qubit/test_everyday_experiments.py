"""The experiments for a person, against the twin's truth."""

import numpy as np
import pytest

from qubitune.api.figures.results import figure_of_finding
from qubitune.hardware.backend import FrequencyChanges
from qubitune.hardware.cost import uploads
from qubitune.hardware.twin import truth
from qubitune.tasks.analysis import analyze
from qubitune.tasks.catalog import load_catalog
from tests.tasks.backends import give_constant, invert_phases, tuned
from tests.tasks.bench import Bench

TASKS = load_catalog().tasks
ON_A_DEAD_QUBIT = {
    "CheckAmplitudeRabi": "NO_SIGNAL",
    "CheckDetunedRamsey": "NO_FRINGES",
    "CheckPunchOut": "NO_POWER_DEPENDENCE",
    "CheckDispersiveShift": "NO_SHIFT",
}
RABI, RAMSEY, PUNCH_OUT, SHIFT = (TASKS[name] for name in ON_A_DEAD_QUBIT)


def resonator_of(bench):
    return bench.twin.fabrication.resonator("0")


@pytest.mark.parametrize("seed", range(4))
def test_amplitude_rabi_finds_the_pi_pulse_roughly_and_commits_nothing(seed):
    bench = tuned(seed)
    values = bench.run(RABI).values
    found, jobs = {name: each.value for name, each in values.items()}, dict.fromkeys(values, 0)
    true = truth.true_values(bench.twin, "0", found, bench.history, jobs, bench.stored)
    assert found["pi_amplitude"] == pytest.approx(true["pi_amplitude"], rel=0.03)
    assert bench.found == {}


def test_amplitude_rabi_keeps_to_the_limit_and_its_advice_helps():
    bench = tuned(1, max_amplitude=0.12)
    assert bench.run(RABI).status == "OUT_OF_WINDOW"
    assert bench.run(RABI, pi_duration=100).status == "SUCCESS"


@pytest.mark.parametrize("mhz", [0.2, 3.0])
def test_ramsey_oscillates_at_the_chosen_detuning(mhz):
    for trace in tuned(2).run(RAMSEY, detuning=mhz / 1e3).traces[:2]:
        assert analyze("ramsey", trace.x, trace.y).value == pytest.approx(mhz, rel=0.02)


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("off_mhz", [0.3, -1.0, 1.9, -9.0, 12.5])
def test_ramsey_tells_the_side_and_the_alias(off_mhz, is_inverted):
    bench = tuned(3)
    bench.stored["qubit_frequency"] += off_mhz / 1e3
    found = (invert_phases(bench) if is_inverted else bench).run(RAMSEY).values["qubit_frequency"]
    assert found.value == pytest.approx(bench.transmon.frequency_ghz, abs=20e-6)


def test_ramsey_names_a_beat():
    assert Bench(1, faults=["0:defect"]).run(RAMSEY).status == "BEATING_PATTERN"


@pytest.mark.parametrize("seed", range(6))
def test_punch_out_finds_how_far_and_where_the_resonator_moves(seed):
    bench = Bench(seed)
    finding, resonator = bench.run(PUNCH_OUT), resonator_of(bench)
    value, error = finding.values["lamb_shift"]
    assert abs(value - 1e3 * resonator.lamb_shift_ghz) < 3 * error < value
    half_way = 2 * resonator.critical_amplitude
    assert finding.metrics["punch_out_amplitude"] == pytest.approx(half_way, rel=0.2)


def test_a_punch_out_beside_a_second_resonator_says_so_and_its_error_holds():
    findings = 0
    for seed in range(1000, 1020):
        bench = Bench(seed, faults=["0:overlapping_resonators"])
        if (finding := bench.run(PUNCH_OUT)).values:
            value, error = finding.values["lamb_shift"]
            assert abs(value - 1e3 * resonator_of(bench).lamb_shift_ghz) < 3 * error
            findings += "overlap" in finding.reason
    assert findings > 10


def test_a_punch_out_takes_a_far_resonator_for_its_own_only_in_a_given_range():
    bench = Bench()
    own_ghz = resonator_of(bench).frequency_ghz
    bench.stored["readout_frequency"] = own_ghz - 0.021
    assert "another qubit's" in bench.run(PUNCH_OUT).reason
    assert bench.run(PUNCH_OUT, frequency_range=(own_ghz - 0.03, own_ghz + 0.02)).values


def test_a_punch_out_that_the_limit_cuts_short_gives_no_value():
    limit = 2 * resonator_of(Bench()).critical_amplitude
    assert Bench(max_amplitude=limit).run(PUNCH_OUT).status == "OUT_OF_WINDOW"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("faults", "settings"),
    [([], {}), ([], {"interval": 20e3, "shots": 2000}), (["0:peak_resonator"], {})],
)
def test_the_dispersive_shift_is_not_shrunk_by_a_warm_or_unrested_qubit(seed, faults, settings):
    bench = Bench(seed, faults=faults)
    value, error = bench.run(SHIFT, **settings).values["dispersive_shift"]
    true = 500 * resonator_of(bench).level_shifts_ghz[1]
    assert abs(value - true) < min(4 * error, 0.1 * abs(true))


@pytest.mark.parametrize("seed", [16, 124, 136])
def test_a_second_resonator_under_the_first_gives_no_dispersive_shift(seed):
    assert not Bench(seed, faults=["0:overlapping_resonators"]).run(SHIFT).values


@pytest.mark.parametrize("name", ON_A_DEAD_QUBIT)
def test_without_a_qubit_each_has_a_named_failure_and_a_figure(name):
    dead = Bench(faults=["0:dead"]).run(TASKS[name])
    assert dead.status == ON_A_DEAD_QUBIT[name] and figure_of_finding(dead, name).panels
    for bench in (Bench(faults=["0:dead_readout_line"]), give_constant(Bench(), 0.0)):
        finding = bench.run(TASKS[name])
        assert finding.status.startswith("NO_") and not finding.values


@pytest.mark.parametrize("name", ON_A_DEAD_QUBIT)
def test_each_keeps_to_a_coarse_grid_a_narrow_band_and_few_uploads(name):
    band = tuple(Bench().stored["readout_frequency"] + np.array([-0.02, 0.012]))
    changes = dict.fromkeys(("drive_changes", "readout_changes"), FrequencyChanges.EVEN_STEPS)
    bench = Bench(sample_period_ns=4.0, shortest_ns=16.0, readout_bands={"0": band}, **changes)
    assert bench.run(TASKS[name]).status == "SUCCESS"
    assert uploads(bench.programs[0], bench.capabilities) <= 2 * len(bench.programs[0].sweeps)
