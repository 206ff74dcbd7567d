"""Distortions that must not cost a value, and backgrounds that must not pass for one."""

import numpy as np
import pytest

from qubitune.tasks.analysis import FitStatus, analyze, analyze_many

U = np.linspace(0, 1, 101)
GHZ = 7 + 0.02 * U


def noisy(signal, size=0.01, seed=4):
    return signal + size * np.random.default_rng(seed).normal(size=len(signal))


@pytest.mark.parametrize("turns", [np.tanh(0.6 * U) / 0.6, U - 0.12 * U * U])
def test_the_pi_amplitude_of_many_compressed_periods_comes_from_the_first(turns):
    found = analyze("rabi_amplitude", U, noisy(np.cos(14 * np.pi * turns)))
    assert found.value == pytest.approx(np.interp(1 / 14, turns, U), rel=0.01)


@pytest.mark.parametrize(("end", "expected"), [(0.5, 0.3), (0.1, -0.3)])
def test_the_pi_amplitude_is_positive_if_the_sweep_reaches_it(end, expected):
    x = np.linspace(-1, end, 61)
    found = analyze("rabi_amplitude", x, noisy(np.cos(np.pi * x / 0.3)))
    assert found.value == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "signal"), [("t2_echo", np.exp(-5 * U)), ("rabi_amplitude", np.cos(6 * U))]
)
def test_a_jump_of_the_baseline_is_named(kind, signal):
    found = analyze(kind, 1000 * U, noisy(signal - 0.2 * (U > 0.305)))
    assert (found.status, found.reason) == (
        FitStatus.POOR_FIT,
        "The baseline jumps at 310: measure again.",
    )


def test_half_a_slow_swing_is_no_gaussian_echo():
    swings = [(1e5 * U, noisy(np.cos(2.9 * U + 0.2), 0.03, seed)) for seed in range(20)]
    assert not any(found.accepted for found in analyze_many("t2_echo", swings))
    echo = analyze("t2_echo", 1e5 * U, noisy(np.exp(-((2.5 * U) ** 2))))
    assert echo.value == pytest.approx(40, rel=0.03)


def test_a_decay_sampled_once_a_decay_time_is_accepted():
    lengths = np.arange(8) * 90
    found = analyze("rb", lengths, noisy(0.99**lengths, 0.003))
    assert found.value == pytest.approx(0.99, abs=3e-4)


@pytest.mark.parametrize("kind", ["qubit_spectroscopy", "resonator_spectroscopy"])
def test_a_random_walk_or_a_standing_wave_is_hardly_ever_a_line(kind):
    rng = np.random.default_rng(1)
    walks = 1 + 0.015 * rng.normal(size=(150, len(U))).cumsum(axis=1)
    waves = 1 + 0.1 * np.sin(rng.uniform(7, 14, (50, 1)) * U + rng.uniform(0, 7, (50, 1)))
    traces = [(GHZ, noisy(y, 0.02, seed)) for seed, y in enumerate([*walks, *waves])]
    assert sum(found.accepted for found in analyze_many(kind, traces)) <= 1
