"""Large blemishes, and traces as labs save them."""

import numpy as np
import pytest

from benchmarks.fits.harsh import HARSH, harsh
from qubitune.tasks.analysis import FitStatus, analyze, analyze_many

U = np.linspace(0, 1, 101)
GHZ = 7 + 0.02 * U


def noisy(signal, size=0.01):
    return signal + size * np.random.default_rng(4).normal(size=len(signal))


@pytest.mark.parametrize(("kind", "condition"), [(k, c) for k in HARSH for c in HARSH[k]])
def test_a_good_trace_is_accepted_and_its_error_is_honest(kind, condition):
    cases = harsh(kind, condition, 50, seed=2027)
    results = analyze_many(kind, [(case.x, case.signal) for case in cases])
    taken = [(c, r) for c, r in zip(cases, results, strict=True) if r.accepted]
    assert len(taken) >= 43 * cases[0].good
    assert sum(not c.is_within(r.value, 3 * r.error) for c, r in taken) <= 2
    for _, found in taken:
        assert found.model(found.x) == pytest.approx(found.curve, abs=found.noise / 100)


def test_a_large_drift_seldom_misleads_a_decay():
    cases = harsh("t1", "drift of 10 to 30 %", 1000, seed=2027)
    results = analyze_many("t1", [(case.x, case.signal) for case in cases])
    assert (
        sum(r.accepted and not c.is_right(r.value) for c, r in zip(cases, results, strict=True))
        < 18
    )


@pytest.mark.parametrize("drift", [-0.15, 0.15])
def test_the_error_allows_for_a_drift_that_bends(drift):
    found = analyze("t1", 1e5 * U, noisy(np.exp(-7 * U) + drift * U**2, 0.003))
    assert abs(found.value - 100 / 7) < 2 * found.error


@pytest.mark.parametrize("level", [0.25, 0.35, 0.5])
def test_benchmarking_leans_on_a_level_of_a_half_only_where_the_data_agrees(level):
    lengths = np.linspace(0, 1000, 11)
    survival = noisy(level + (0.97 - level) * 0.998**lengths, 0.012)
    found, in_volts = analyze("rb", lengths, survival), analyze("rb", lengths, 3 * survival)
    assert abs(found.value - 0.998) < 2 * found.error
    assert ("near 0.5" in found.caveat, in_volts.caveat) == (level == 0.5, "")


@pytest.mark.parametrize("phase", np.arange(6))
def test_a_slow_standing_wave_does_not_move_a_resonance(phase):
    s21 = (1 - 0.7 / (1 + 2j * (U - 0.5) / 0.07)) * (1 + 0.07 * np.exp(1j * (12 * U + phase)))
    found = analyze("resonator_spectroscopy", GHZ, noisy(s21))
    assert abs(found.value - 7.01) < min(3 * found.error, 0.07 * 0.02 / 10)


def test_a_short_sweep_whose_contrast_fades_gives_its_crest():
    signal = 0.5 - 0.5 * (1 - 0.2 * U) * np.cos(1.5 * np.pi * U)
    assert analyze("rabi_amplitude", 0.9 * U, noisy(signal)).value == pytest.approx(0.6, rel=0.02)


@pytest.mark.parametrize("gain_db", [-30, 0, 40])
def test_decibels_give_the_centre_and_width_that_the_magnitude_does(gain_db):
    magnitude = noisy(np.abs(1 - 0.9 * np.exp(0.5j) / (1 + 2j * (GHZ - 7.011) / 0.002)), 0.003)
    found = analyze("resonator_spectroscopy", GHZ, 20 * np.log10(magnitude) + gain_db)
    assert found.value == pytest.approx(7.011, abs=2e-5)
    assert found.quantities["width"].value == pytest.approx(0.002, rel=0.03)
    assert "decibels" in found.reason


@pytest.mark.parametrize("part", [np.abs, lambda s21: -s21.real])
def test_millivolts_are_not_taken_for_decibels(part):
    s21 = 1 - 0.9 * np.exp(0.5j) / (1 + 2j * (GHZ - 7.011) / 0.002)
    found = analyze("resonator_spectroscopy", GHZ, 20 * noisy(part(s21), 0.003))
    assert found.value == pytest.approx(7.011, abs=2e-5)


def test_even_steps_name_the_alias_and_uneven_ones_settle_it():
    def judged(delays_ns, mhz):
        return analyze("ramsey", delays_ns, noisy(np.cos(2e-3 * np.pi * mhz * delays_ns)))

    even = judged(1e4 * U, 8.5)
    assert "under 5 MHz" in even.caveat
    assert even.reason.endswith("cannot tell it from 8.5 MHz.")
    uneven_ns = 1e4 * U + np.random.default_rng(0).uniform(0, 20, len(U))
    slow, fast = judged(uneven_ns, 1.5), judged(uneven_ns, 8.5)
    assert (slow.value, slow.caveat) == (pytest.approx(1.5, rel=0.01), "")
    assert fast.status is FitStatus.UNDERSAMPLED
    assert fast.suggested_range[1] < 5e3


@pytest.mark.parametrize(
    "states", [[0, 1], [0, 0, 1, 1], [0, 1, 2j], [0, 0, 1, 1, 2j, 2j], [0, 0, 0, 1, 1, 1]]
)
def test_reference_points_are_named_and_left_out(states):
    signal = noisy(np.append(0.5 - 0.5 * np.exp(-3 * U[::2]), states))
    delays_ns = 1200.0 * np.arange(len(signal))
    found = analyze("t2_echo", delays_ns, signal)
    assert found.value == pytest.approx(20, rel=0.08)
    assert found.glitches.tolist() == delays_ns[51:].tolist()
    assert f"last {len(states)} points" in found.reason


def test_repeated_sweeps_give_what_their_mean_does():
    sweeps = noisy(np.tile(np.abs(1 - 0.5 / (1 + 2j * (U - 0.4) / 0.06)), 7), 0.15)
    mean = analyze("resonator_spectroscopy", GHZ, sweeps.reshape(7, -1).mean(axis=0))
    assert mean.accepted
    rows = analyze("resonator_spectroscopy", np.tile(GHZ, 7), sweeps)
    assert (rows.value, rows.error) == pytest.approx((mean.value, mean.error))
