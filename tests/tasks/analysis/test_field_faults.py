"""Faults that users of other calibration tools have reported, one test each."""

import json
import math

import numpy as np
import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.model.statuses import FitReliability
from qubitune.tasks.analysis import KINDS, FitStatus, analyze, analyze_many, fit_separable

DELAYS_NS = np.linspace(0, 20_000, 81)
AMPLITUDES = np.linspace(0, 1, 51)


def noise(points, size=0.02, seed=0):
    return size * np.random.default_rng(seed).normal(size=points)


def fringe(mhz, t2_us=15.0, phase=0.0, delays=DELAYS_NS):
    return 0.5 + 0.5 * np.cos(2e-3 * np.pi * mhz * delays + phase) * np.exp(-delays / t2_us / 1e3)


def run_on_text(tmp_path, kind, header, *columns):
    path = tmp_path / "trace.csv"
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
    return json.loads(CliRunner().invoke(app, ["analyze", kind, str(path), "--json"]).stdout)[0]


def test_a_fit_that_converges_on_noise_is_no_success():
    results = analyze_many("ramsey", [(DELAYS_NS, noise(81, seed=seed)) for seed in range(50)])
    assert {result.status for result in results} == {FitStatus.NO_SIGNAL}


@pytest.mark.parametrize("kind", KINDS)
def test_every_gate_can_fail(kind):
    x = np.repeat([0, 1], 200) if kind == "readout" else np.linspace(1, 2, 400)
    assert analyze(kind, x, noise(400)).status is FitStatus.NO_SIGNAL


def test_nanoseconds_in_give_microseconds_out():
    found = analyze("t1", DELAYS_NS, np.exp(-DELAYS_NS / 4000))
    assert (found.value, found.unit) == (pytest.approx(4, rel=1e-4), "us")


def test_a_refused_fit_hands_over_no_value_though_it_fits_well():
    found = analyze("t1", DELAYS_NS, np.exp(-DELAYS_NS / 60_000) + noise(81, 0.002))
    assert found.r2 > 0.99
    assert (found.value, found.error, found.reliability) == (None, None, FitReliability.UNRELIABLE)
    assert not any(quantity.accepted for quantity in found.quantities.values())


def test_a_failed_fit_makes_up_no_default():
    found = analyze("rabi_amplitude", AMPLITUDES, np.zeros(51))
    assert (found.value, found.quantities, found.reliability) == (None, {}, FitReliability.NO_FIT)


def test_missing_points_never_become_a_missing_value():
    signal = fringe(0.4) + noise(81)
    signal[[3, 40]] = np.nan, np.inf
    found = analyze("rabi_time", DELAYS_NS, signal)
    assert found.value == pytest.approx(0.4, rel=0.005)
    assert all(math.isfinite(q.value) and q.error > 0 for q in found.quantities.values())


@pytest.mark.parametrize("rate", [-2.0, -0.2, 1e-3])
def test_a_decay_time_is_never_negative_or_enormous(rate):
    found = analyze("t1", DELAYS_NS, np.exp(-rate * DELAYS_NS / 20_000) + noise(81, 1e-5))
    assert found.status in (FitStatus.WINDOW_TOO_SHORT, FitStatus.NO_SIGNAL)


def test_the_pi_amplitude_is_where_the_curve_peaks_not_half_its_period():
    signal = np.sin(np.pi * (AMPLITUDES - 0.03) / 0.436 / 2) ** 2 + noise(51, 0.01)
    assert analyze("rabi_amplitude", AMPLITUDES, signal).value == pytest.approx(0.466, abs=0.004)


def test_half_an_oscillation_gives_the_pi_amplitude():
    signal = np.sin(np.pi * AMPLITUDES / 0.97 / 2) ** 2 + noise(51, 0.01)
    assert analyze("rabi_amplitude", AMPLITUDES, signal).value == pytest.approx(0.97, rel=0.02)


@pytest.mark.parametrize("convention", [1, -1])
def test_a_second_pulse_at_a_right_angle_measures_the_sign_of_the_detuning(convention):
    def phase(mhz):
        signal = fringe(convention * mhz, phase=np.pi / 2) + noise(81)
        return analyze("ramsey", DELAYS_NS, signal).quantities["phase"].value

    assert phase(0.3) == pytest.approx(convention * np.pi / 2, abs=0.1)
    assert phase(-0.3) == pytest.approx(-convention * np.pi / 2, abs=0.1)


def test_a_good_fringe_is_fitted_at_every_frequency_and_phase():
    rng = np.random.default_rng(1)
    frequencies = rng.uniform(0.12, 1.7, 200)
    traces = [
        (DELAYS_NS, fringe(mhz, phase=rng.uniform(0, 7)) + 0.02 * rng.normal(size=81))
        for mhz in frequencies
    ]
    values = [result.value for result in analyze_many("ramsey", traces)]
    assert values == pytest.approx(frequencies.tolist(), rel=0.02)


@pytest.mark.parametrize(
    ("mhz", "size", "status"),
    [
        (0.5, 3.0, FitStatus.NO_SIGNAL),
        (0.02, 0.01, FitStatus.WINDOW_TOO_SHORT),
        (1.97, 0.01, FitStatus.UNDERSAMPLED),
    ],
)
def test_a_rabi_frequency_in_range_still_needs_signal_periods_and_points(mhz, size, status):
    signal = fringe(mhz, t2_us=100) + noise(81, size)
    assert analyze("rabi_time", DELAYS_NS, signal).status is status


@pytest.mark.parametrize("gain", [-1, 1e-9j, 3e7 * np.exp(2j)])
def test_either_state_may_read_higher(gain):
    signal = fringe(0.4) + noise(81)
    expected = analyze("ramsey", DELAYS_NS, signal).value
    assert analyze("ramsey", DELAYS_NS, gain * (signal + 5)).value == pytest.approx(expected)


def test_two_frequencies_are_reported_only_where_there_are_two():
    single = analyze("ramsey", DELAYS_NS, fringe(0.5) + noise(81))
    double = analyze("ramsey", DELAYS_NS, (fringe(0.5) + fringe(0.58)) / 2 + noise(81))
    assert (single.status, double.status) == (FitStatus.SUCCESS, FitStatus.BEATING)


@pytest.mark.parametrize("mhz", [0.0, 0.005, 0.02])
def test_a_nearly_tuned_qubit_gives_no_false_frequency(mhz):
    found = analyze("ramsey", DELAYS_NS, fringe(mhz, t2_us=30) + noise(81, 0.01))
    assert not found.accepted
    assert found.suggested_range[1] > DELAYS_NS[-1]


def test_hertz_in_a_file_are_converted(tmp_path):
    hertz = np.linspace(5.0e9, 5.02e9, 101)
    line = 1 / (1 + ((hertz - 5.013e9) / 6e5) ** 2) + noise(101)
    entry = run_on_text(tmp_path, "qubit_spectroscopy", "frequency_hz,signal", hertz, line)
    assert (entry["value"], entry["unit"]) == (pytest.approx(5.013, abs=1e-4), "GHz")


def test_a_zero_error_bar_fails_no_fit():
    counts = np.random.default_rng(0).binomial(500, np.exp(-DELAYS_NS / 3000)) / 500
    sigma = np.sqrt(counts * (1 - counts) / 500)
    assert sigma[0] == 0
    assert analyze("t1", DELAYS_NS, counts, sigma=sigma).value == pytest.approx(3, rel=0.06)
    assert analyze("t1", DELAYS_NS, counts, sigma=0).value == pytest.approx(3, rel=0.06)
    fit = fit_separable(lambda tau: [np.exp(-DELAYS_NS / tau), 1], counts, [1e3], sigma=sigma)
    assert fit.parameters[0] == pytest.approx(3000, rel=0.06)


def test_one_bad_trace_does_not_stop_a_batch():
    good = (DELAYS_NS, np.exp(-DELAYS_NS / 4000) + noise(81))
    bad = [([], []), (DELAYS_NS, np.full(81, np.nan)), (DELAYS_NS, 1e308 * np.sign(noise(81)))]
    results = analyze_many("t1", [*bad, good])
    assert [result.accepted for result in results] == [False, False, False, True]
