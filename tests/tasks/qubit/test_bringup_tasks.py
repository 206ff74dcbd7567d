"""The tasks that start from design values, each on a twin qubit whose truth is then compared."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.program import Reconfigure
from qubitune.tasks.analysis import MAX_POINTS
from qubitune.tasks.qubit.check_ef_spectroscopy.task import TASK as EF
from qubitune.tasks.qubit.check_optimal_readout_amplitude.task import TASK as AMPLITUDE
from qubitune.tasks.qubit.check_optimal_readout_frequency.task import TASK as FREQUENCY
from qubitune.tasks.qubit.check_qubit_spectroscopy.task import TASK as QUBIT
from qubitune.tasks.qubit.check_resonator_spectroscopy.resonances import find_resonances
from qubitune.tasks.qubit.check_resonator_spectroscopy.task import TASK as RESONATOR
from qubitune.tasks.qubit.configure.task import TASK as CONFIGURE
from qubitune.tasks.qubit.configure_ef.task import TASK as CONFIGURE_EF
from qubitune.tasks.qubit.create_drag_hpi_pulse.task import TASK as DRAG_HPI
from qubitune.tasks.qubit.readout_classification.task import TASK as CLASSIFICATION
from tests.tasks.backends import invert_phases, tuned
from tests.tasks.bench import Bench


def from_design(fault=None, seed=0, target="0", **options):
    bench = Bench(seed, target, [f"0:{fault}"] if fault else [], cold=True, **options)
    bench.stored = bench.chip.design_of(target)
    return bench


def with_gate(fault=None, seed=0):
    bench = Bench(seed, faults=[f"0:{fault}"] if fault else [])
    bench.stored["qubit_frequency"] = bench.transmon.frequency_ghz
    assert bench.run(DRAG_HPI).status == "SUCCESS"
    return bench


def add_noise_burst(bench, jobs):
    """Swamps the given jobs, counted from now."""
    play, first, rng = bench.play, len(bench.programs) + 1, np.random.default_rng(0)

    def noisy(program):
        if len(bench.programs) - first not in jobs:
            return play(program)
        shots = 1 if program.single_shot else program.shots
        sigma = 8 * bench.twin.readout(bench.target).noise / np.sqrt(shots)
        return tuple(iq + rng.normal(0, sigma, (*iq.shape, 2)) @ [1, 1j] for iq in play(program))

    bench.play = noisy


def bring_up(bench):
    for task in (RESONATOR, QUBIT, AMPLITUDE, EF):
        finding = bench.run(task)
        if finding.status == "UNCLEAR_OPTIMUM":  # Its table says to retry, as a plan would.
            finding = bench.run(task)
        assert finding.status == "SUCCESS", finding.reason
    assert bench.stored["qubit_frequency"] == pytest.approx(bench.transmon.frequency_ghz, abs=1e-3)
    assert set(bench.found) == {"readout_frequency", "readout_amplitude", "anharmonicity"}
    assert bench.wrong_values() == []


@pytest.mark.parametrize(
    "fault",
    [
        None,
        "off_design=-600MHz",
        "weak_drive=0.33",
        "strong_drive=4",
        "swapped_resonators",
        "two_photon_line=6",
        "spurious_line=40MHz",
        "spurious_line=-250MHz",
        "short_t1=3us",
        "long_t1=500us",
        "no_parametric_amplifier=70%",
        "narrow_resonator=0.5MHz",
        "peak_resonator=8",
    ],
)
def test_a_recoverable_qubit_is_found_from_design_values(fault):
    bring_up(from_design(fault, seed=4))


@pytest.mark.parametrize("start", [0, 2, 4, 6, 8, 11])
def test_a_noise_burst_at_any_stage_is_outlasted(start):
    bench = from_design(seed=5)
    add_noise_burst(bench, (start, start + 1))
    bring_up(bench)


def test_a_burst_over_both_wide_looks_does_not_lose_a_far_qubit():
    bench = from_design("off_design=600MHz")
    add_noise_burst(bench, (3, 4))
    assert bench.run(RESONATOR).status == "SUCCESS"
    assert len(bench.programs) == 6


def test_no_pulse_exceeds_a_low_amplitude_limit():
    bench = from_design(max_amplitude=0.15)
    bring_up(bench)
    assert max(program.peak_amplitude for program in bench.programs) == pytest.approx(0.15)


def test_the_qubits_of_a_line_ask_for_identical_shared_rounds():
    asked = []
    for target in "01":
        bench = from_design(target=target)
        play = bench.twin.simulate
        bench.play = lambda p, q=target, play=play: play("0" if p.shared_as else q, p, {}, ())
        assert bench.run(RESONATOR).status == "SUCCESS"
        shared = [program for program in bench.programs if program.shared_as]
        assert not any(sweep.steps for program in shared for sweep in program.sweeps)
        asked.append([(p.shared_as, list(p.sweeps[0].measure.frequency_ghz)) for p in shared])
    assert len(asked[0]) >= 2
    assert asked[0] == asked[1]


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("dead", "NO_POWER_DEPENDENCE"),
        ("dead_readout_line", "NO_SIGNAL"),
        ("overlapping_resonators=0.3MHz", "OVERLAPPING_RESONATORS"),
        ("overlapping_resonators=4MHz", "OVERLAPPING_RESONATORS"),
        ("off_design=2GHz", "NO_QUBIT_RESPONSE"),
    ],
)
def test_resonator_spectroscopy_names_what_is_wrong_and_spares_the_other_lines(fault, status):
    finding = from_design(fault).run(RESONATOR)
    assert (finding.status, finding.values) == (status, {})
    beside = from_design(fault, target="4" if status == "NO_SIGNAL" else "2")
    assert beside.run(RESONATOR).status == "SUCCESS"


@pytest.mark.parametrize("period_ghz", [0.015, 0.04, 0.2])
@pytest.mark.parametrize("leak", [1.0, 0.05], ids=["on a background", "in transmission"])
def test_dips_and_peaks_of_any_width_are_found_on_a_ripple(period_ghz, leak):
    frequency, rng = np.arange(10.06, 10.44, 0.0005), np.random.default_rng(0)
    centres, widths = [10.1213, 10.2057, 10.3002, 10.3688], np.array([0.5, 1.5, 5, 12]) / 1e3
    fields = 1 / (1 + 2j * (frequency[:, None] - centres) / widths)
    own = [-0.6, 1.5, -0.7 + 0.3j, 0.9] if leak == 1 else [1.0, 0.8, 1.2, 1.0]
    line = (1 + 0.2 * np.exp(2j * np.pi * frequency / period_ghz)) * (leak + fields @ own)
    noisy = line + rng.normal(0, 0.02, (len(line), 2)) @ [1, 1j]

    lines = find_resonances(frequency, np.abs(noisy), expected=4).lines

    for centre, width in zip(centres, widths, strict=True):
        found = max(
            (e for e in lines if abs(e.centre - centre) < width), key=lambda e: e.significance
        )
        assert found.centre == pytest.approx(centre, abs=0.3 * width)


@pytest.mark.parametrize("fault", [None, "narrow_resonator=0.5MHz"])
def test_the_frequency_sweep_finds_where_the_states_differ_most(fault):
    bench = tuned(1, [f"0:{fault}"] if fault else [])
    bench.stored["readout_frequency"] += 0.0022
    resonator = bench.twin.readout("0").resonator
    found = bench.run(FREQUENCY).values["readout_frequency"].value
    assert found == pytest.approx(resonator.good_frequency_ghz, abs=0.4 * resonator.linewidth_ghz)


def test_a_window_without_resonators_is_not_a_dead_line():
    assert from_design().run(RESONATOR, frequency_range=(9.0, 9.2)).status == "MISSING_PEAKS"


@pytest.mark.parametrize("fault", ["two_photon_line=6", "spurious_line=-190MHz"])
def test_a_false_line_alone_in_the_window_is_refused(fault):
    bench = Bench(faults=[f"0:{fault}"])
    qubit = bench.transmon
    false_ghz = qubit.spurious_ghz or qubit.frequency_ghz + qubit.anharmonicity_ghz / 2
    finding = bench.run(QUBIT, frequency_range=(false_ghz - 0.04, false_ghz + 0.04))
    assert (finding.status, finding.values) == ("SPURIOUS_PEAKS", {})


@pytest.mark.parametrize(
    ("task", "status"),
    [
        (QUBIT, "NO_F01"),
        (FREQUENCY, "NO_SIGNAL"),
        (AMPLITUDE, "NO_SIGNAL"),
        (CLASSIFICATION, "NO_SIGNAL"),
        (EF, "NO_F12"),
    ],
)
def test_a_dead_qubit_gives_no_value(task, status):
    finding = Bench(faults=["0:dead"]).run(task)
    assert (finding.status, finding.values) == (status, {})


def test_a_best_amplitude_beyond_the_range_moves_the_search():
    bench = Bench(seed=1)
    best = bench.twin.readout("0").best_setting()[1]

    finding = bench.run(AMPLITUDE, amplitude_range=(0.3 * best, 0.7 * best))

    assert (finding.status, finding.values) == ("AMPLITUDE_AT_EDGE", {})
    assert bench.run(AMPLITUDE, amplitude_range=finding.suggested_range).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_the_anharmonicity_is_right_even_if_the_qubit_has_moved():
    bench = Bench(faults=["0:detuned=5MHz"])
    assert bench.run(EF).status == "SUCCESS"
    assert bench.wrong_values() == []
    assert bench.programs[0].configuration == "ef"


def beside_the_1_2_line(seed, notch_mhz=0, mode_mhz=0, **changes):
    bench = tuned(seed)
    qubit = bench.transmon
    line_ghz = qubit.frequency_ghz + qubit.anharmonicity_ghz
    places = {"notch_ghz": line_ghz + notch_mhz / 1e3, "spurious_ghz": line_ghz + mode_mhz / 1e3}
    bench.twin.transmon = lambda *_: replace(qubit, **places, **changes)
    bench.stored["t1"] = qubit.t1_ns / 1e3
    return bench


@pytest.mark.parametrize(
    "trouble",
    [
        {"notch_mhz": 36, "notch_gain": 0.0014},
        {"notch_mhz": -36, "notch_gain": 0.0014},
        {"notch_gain": 2.0},
        {"notch_gain": 0.2},
        {"mode_mhz": 14, "spurious_strength": 2.0},
        {"defect_splitting_ghz": 0.0025},
    ],
)
def test_the_anharmonicity_is_right_whatever_shapes_the_1_2_line(trouble):
    for seed, way_round in enumerate((invert_phases, lambda bench: bench)):
        bench = way_round(beside_the_1_2_line(seed, **trouble))
        finding = bench.run(EF)
        assert finding.status == "SUCCESS"
        value, error = finding.values["anharmonicity"]
        assert abs(value - bench.transmon.anharmonicity_ghz) < min(3.5 * error, 0.0004)


def test_an_uneven_pair_of_lines_is_not_read_once_by_its_middle_and_once_by_its_stronger_line():
    finding = beside_the_1_2_line(0, defect_splitting_ghz=0.0025, defect_occupation=0.7).run(EF)
    assert finding.status == "LOW_SNR" and "other lines fit nearly as well" in finding.reason


def test_a_lossy_mode_on_the_1_2_line_is_not_taken_for_it():
    finding = beside_the_1_2_line(0, mode_mhz=2, spurious_strength=4.0).run(EF)
    assert (finding.status, finding.values) == ("NO_F12", {})


@pytest.mark.parametrize("fault", [None, "short_t1=3us", "long_t1=120us", "long_t1=500us"])
def test_the_readout_fidelity_is_that_of_a_relaxed_qubit(fault):
    bench = with_gate(fault, seed=2)
    assert bench.run(CLASSIFICATION).status == "SUCCESS"
    assert bench.wrong_values() == []


@pytest.mark.parametrize("times", [0.05, 0.8, 1.25, 5])
def test_a_stale_t1_does_not_bias_the_readout_fidelity(times):
    bench = with_gate(seed=3)
    bench.stored["t1"] = times * bench.transmon.t1_ns / 1e3
    found = bench.run(CLASSIFICATION, precision=2).values["average_readout_fidelity"]
    assert found.value == pytest.approx(bench.true_values()["average_readout_fidelity"], abs=0.004)


def test_decay_during_the_pi_pulse_is_not_counted_as_readout_error():
    bench = with_gate("short_t1=1.5us", seed=2)
    bench.stored["t1"] = 1.5
    found = bench.run(CLASSIFICATION, precision=3).values["average_readout_fidelity"]
    assert found.value == pytest.approx(bench.true_values()["average_readout_fidelity"], abs=0.003)


def test_a_precision_that_would_take_too_long_is_refused():
    finding = with_gate("long_t1=500us", seed=1).run(CLASSIFICATION, precision=3)
    assert (finding.status, finding.values) == ("TOO_FEW_SHOTS", {})


def test_classification_counts_more_shots_than_one_analysis_takes():
    bench = with_gate("long_t1=25us", seed=1)
    assert bench.run(CLASSIFICATION, precision=4).status == "SUCCESS"
    assert sum(program.shots for program in bench.programs) > MAX_POINTS / 2


@pytest.mark.parametrize("detuning_ghz", [-0.001, 0.003, 0.005])
def test_a_pi_pulse_that_misses_is_not_counted_as_readout_error(detuning_ghz):
    bench = with_gate()
    bench.stored["qubit_frequency"] += detuning_ghz
    finding = bench.run(CLASSIFICATION)
    assert (finding.status, finding.values) == ("FREQUENCY_MISMATCH", {})


def test_classification_refuses_a_noisy_round_and_too_few_shots():
    bench = with_gate()
    assert bench.run(CLASSIFICATION, shots=1000).status == "TOO_FEW_SHOTS"
    add_noise_burst(bench, (1,))
    assert bench.run(CLASSIFICATION).status == "NOISE_BURST"


@pytest.mark.parametrize(("task", "configuration"), [(CONFIGURE, "ge"), (CONFIGURE_EF, "ef")])
def test_configuring_loads_what_it_declares(task, configuration):
    bench = Bench()
    assert bench.run(task).status == "SUCCESS"
    assert bench.programs == [Reconfigure(configuration)]
    assert task.spec.sets_configuration == configuration
