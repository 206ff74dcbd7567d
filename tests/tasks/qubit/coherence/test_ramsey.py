from dataclasses import replace

import numpy as np
import pytest

from qubitune.tasks.qubit.check_ramsey.beat import fit_beat
from qubitune.tasks.qubit.check_ramsey.designs import brisk_design, close_design
from qubitune.tasks.qubit.check_ramsey.fringes import fit_fringes
from qubitune.tasks.qubit.check_ramsey.task import TASK as RAMSEY
from qubitune.tasks.routines.contrast import Contrast
from qubitune.tasks.routines.noise import ShotNoise
from tests.tasks.backends import invert_phases, jump_after, tuned
from tests.tasks.bench import Bench


@pytest.mark.parametrize("seed", range(4))
def test_stale_values_give_a_right_frequency_and_t2_star(seed):
    bench = Bench(seed)
    finding = bench.run(RAMSEY)
    assert finding.values["qubit_frequency"].error <= 12e-6
    assert "t2_star" in bench.found and bench.wrong_values() == []


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("mhz", [0, 0.06, -0.06, 1, -1, 5, -10, 20])
def test_the_sign_is_measured_and_no_detuning_aliases(mhz, is_inverted):
    bench = invert_phases(tuned(3)) if is_inverted else tuned(3)
    bench.stored["qubit_frequency"] -= mhz / 1e3
    finding = bench.run(RAMSEY, frequency_only=True)
    assert finding.values["ramsey_frequency"].value == pytest.approx(abs(mhz), abs=0.02)
    assert "t2_star" not in finding.values
    assert bench.wrong_values() == []


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("jump", ["0.2MHz", "-5MHz"])
def test_a_jump_between_rounds_is_followed(jump, jobs):
    bench = jump_after(tuned(2, [f"0:frequency_jump={jump}"]), jobs)
    assert bench.run(RAMSEY).status == "SUCCESS"
    assert len(bench.programs) > jobs
    assert bench.wrong_values() == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("splitting", ["0.25MHz", "2MHz"])
def test_the_stronger_of_two_lines_is_not_taken_for_the_frequency(seed, splitting):
    finding = Bench(seed, faults=[f"0:defect={splitting}"]).run(RAMSEY, frequency_only=True)
    assert (finding.status, finding.values) == ("BEATING_PATTERN", {})


@pytest.mark.parametrize("t1", ["3us", "500us"])
def test_a_lifetime_far_from_the_usual_is_followed(t1):
    bench = Bench(1, faults=[f"0:{'short' if t1 == '3us' else 'long'}_t1={t1}"])
    assert bench.run(RAMSEY).status == "SUCCESS"
    assert bench.wrong_values() == []


def test_a_fixed_sweep_gives_the_frequency_or_says_that_t2_star_is_beyond_it():
    sweep = {"time_range": (0, 10_000), "points": 101, "shots": 1024}
    bench = Bench(1)
    assert "within the sweep" in bench.run(RAMSEY, **sweep).reason
    assert bench.run(RAMSEY, frequency_only=True, **sweep).status == "SUCCESS"
    assert bench.wrong_values() == []


@pytest.mark.parametrize("mhz", [7, 9.5, -11, 20.3])
def test_a_fixed_sweep_does_not_commit_an_alias(mhz):
    bench = tuned(1)
    bench.stored["qubit_frequency"] -= mhz / 1e3
    bench.run(RAMSEY, frequency_only=True, time_range=(0, 10_000), points=101, shots=256)
    assert bench.found and bench.wrong_values() == []


def test_the_early_dip_of_a_weak_defect_is_not_missed():
    # The envelope first falls to 1/e at 7.6 us, then revives until 24 us.
    bench = tuned(112, ["0:defect=57kHz"])
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}
    assert bench.run(RAMSEY).status == "BEATING_PATTERN"


def test_it_takes_enough_shots_for_the_r2_that_is_asked():
    alone = ["coupling:0-1,0-2:missing_coupling"]  # No shots remove the ripple of neighbours.
    plain, aimed = (
        [Bench(s, faults=alone).run(RAMSEY, target_r2=r2).r2 for s in range(6)] for r2 in (0, 0.98)
    )
    assert min(plain) < 0.98 <= min(aimed)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("khz", [3, 25])
def test_a_parity_beat_gives_the_mean_frequency_and_a_splitting_that_shows(khz, ordered):
    bench = Bench(1, faults=[f"0:charge_parity={khz}kHz"], interleaves_shots=ordered)
    for _ in range(2):  # The second starts from the T2* that the beat has shortened.
        splitting, error = bench.run(RAMSEY).values["parity_splitting"]
        assert bench.wrong_values() == []
        assert splitting == pytest.approx(2 * khz / 1e3, abs=2.5 * error)
        assert splitting > 5 * error or khz == 3


def coherent(seed, faults=(), **options):
    """As a tune-up leaves it for its last Ramsey."""
    bench = tuned(seed, faults, **options)
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}
    bench.stored |= {"t1_scatter": 0.0, "frequency_scatter": 0.0}
    return bench


@pytest.mark.parametrize("may_join", [False, True])
def test_without_rests_t2_star_agrees_with_the_true_one_within_its_uncertainty(may_join):
    pulls = []
    for seed in range(16):
        bench = coherent(seed, may_join=may_join)
        value, error = bench.run(RAMSEY, restless=True).values["t2_star"]
        pulls.append((value - bench.true_values()["t2_star"]) / error)
    assert abs(np.mean(pulls)) < 0.9 and 0.4 < np.std(pulls) < 1.5


@pytest.mark.parametrize("factor", [0.2, 5.0])
def test_the_data_overrules_a_stored_t2_star(factor):
    bench = coherent(1, may_join=True)
    bench.run(RAMSEY, restless=True)
    bench.stored["t2_star"] *= factor
    assert bench.run(RAMSEY, restless=True).status == "SUCCESS"
    assert bench.wrong_values() == []


@pytest.mark.parametrize("seed", range(3))
def test_a_scatter_that_began_since_it_was_ruled_out_is_found(seed):
    bench = coherent(seed, ["0:frequency_scatter"])
    finding = bench.run(RAMSEY, restless=True, frequency_only=True)
    assert finding.values["frequency_scatter"].value > 0.012 and bench.wrong_values() == []


def test_a_beat_just_too_fast_to_be_harmless_keeps_its_own_splitting_and_t2_star():
    times_us, known_rad = np.repeat(np.linspace(0, 18, 32), 2), np.tile([0.3, -0.3], 32)
    y = np.cos(np.pi * 0.065 * times_us) * np.cos(known_rad)
    data = Contrast(y, np.full(64, 0.05), 50.0, 0.0, ShotNoise())
    beat = fit_beat(data, times_us, known_rad, 1, [1e-4, np.log(40), 0.05])
    assert beat.splitting_mhz.value == pytest.approx(0.065, abs=0.001)
    true_ns = 1e3 * np.arccos(1 / np.e) / (np.pi * 0.065)
    assert np.exp(beat.t2_star.value) == pytest.approx(true_ns, rel=0.02)


def test_two_equal_lines_just_too_far_apart_need_a_person_unless_they_fade_before_that_shows():
    benches = [coherent(seed, ["0:charge_parity=33kHz"]) for seed in range(5)]
    kept = [each for each in benches if each.run(RAMSEY, restless=True).status != "BEATING_PATTERN"]
    assert len(kept) <= 2 and all(each.wrong_values() == [] for each in kept)


def test_a_stored_splitting_goes_once_the_beat_has():
    bench = Bench(1)
    bench.stored["parity_splitting"] = 0.04
    bench.run(RAMSEY)
    assert bench.stored["parity_splitting"] == 0


def test_a_close_pair_of_unequal_lines_gives_no_wrong_t2_star():
    # Fitted as an equal pair, its T2* would be 17 % short.
    bench = tuned(210, ["0:defect=45kHz"])
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}
    bench.stored["t1_scatter"] = 0.0
    assert bench.run(RAMSEY).status == "BEATING_PATTERN" or bench.wrong_values() == []


@pytest.mark.parametrize("seed", range(3))
def test_a_gaussian_envelope_on_resonance_is_not_taken_for_two_frequencies(seed):
    bench = Bench(seed, faults=["0:short_t2_star"])
    assert bench.run(RAMSEY).status == "SUCCESS"
    assert bench.wrong_values() == []


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("zz_khz", [(-50, -90, -130), (-160, -230, -240, -400), (-300, 900, -3000)])
def test_the_side_lines_of_warm_neighbours_are_no_defect(zz_khz, ordered):
    bench = tuned(1, target="3", interleaves_shots=ordered)
    neighbours = tuple(
        each._replace(zz_ghz=khz * 1e-6, excited=0.06)
        for each, khz in zip(bench.transmon.neighbours, zz_khz, strict=False)
    )
    warm = replace(bench.transmon, neighbours=neighbours)
    bench.twin.transmon = lambda *_: warm
    assert bench.run(RAMSEY).status == "SUCCESS"
    assert bench.found["parity_splitting"] == 0
    assert bench.wrong_values() == []


@pytest.mark.parametrize("first", [0.0, 0.1, 0.4])
def test_an_even_sweep_sees_the_height_that_warm_neighbours_take_wherever_it_starts(first):
    offs = []
    for seed in range(8):
        bench = coherent(seed, target="3")
        bench.run(RAMSEY, restless=True)
        true_us = bench.true_values()["t2_star"]
        finding = bench.run(RAMSEY, time_range=(first * 1e3 * true_us, 2.5e3 * true_us))
        offs.append(finding.values["t2_star"].value / true_us - 1)
    assert abs(np.mean(offs)) < 0.035 and np.abs(offs).max() < 0.1


def test_a_sweep_that_starts_after_the_fall_gives_no_t2_star():
    bench = coherent(1)
    true_ns = 1e3 * bench.run(RAMSEY, restless=True).values["t2_star"].value
    assert "within the sweep" in bench.run(RAMSEY, time_range=(0.8 * true_ns, 3 * true_ns)).reason


@pytest.mark.parametrize("lay_out", [close_design, brisk_design])
@pytest.mark.parametrize("noise", [0.06, 0.1])
@pytest.mark.parametrize("warm", [0.0, 0.06, 0.12, 0.18])
def test_the_height_that_warm_neighbours_take_does_not_lengthen_t2_star(lay_out, noise, warm):
    design = lay_out(Bench().context(RAMSEY.spec, {}), 8.0, 58e3)
    kept = np.where(np.repeat(design.delays_ns, 2) > 0, 1 - warm, 1.0)
    envelope = kept * np.exp(-((design.times_us / 58) ** 1.4) * (1 + np.log(1 - warm)))
    y = envelope * np.cos(design.phases_rad)
    data = Contrast(y, noise * np.sqrt(1 - 0.8 * y**2), 100.0, 0.0, ShotNoise())
    seen = fit_fringes(data, design, (1,), 100.0).t2_star
    assert seen.value == pytest.approx(np.log(58e3), abs=0.4 * seen.error)
