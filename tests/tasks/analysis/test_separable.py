import numpy as np
import pytest
from scipy.optimize import curve_fit

from qubitune.tasks.analysis import evidence, fit_separable, project

T = np.linspace(0, 10, 60)


def damped(omega, rate):
    return [np.exp(-rate * T) * np.cos(omega * T), 1]


def data(seed=0):
    return 2 * damped(3, 0.2)[0] + 1 + 0.05 * np.random.default_rng(seed).normal(size=len(T))


@pytest.mark.parametrize("sigma", [None, np.linspace(0.06, 0.2, 60)])
def test_values_and_covariance_agree_with_scipy(sigma):
    fit = fit_separable(damped, data(), [[omega, 0.1] for omega in range(1, 9)], sigma=sigma)
    best, covariance = curve_fit(
        lambda _, a, b, omega, rate: a * damped(omega, rate)[0] + b,
        T,
        data(),
        [2, 1, 3, 0.2],
        sigma,
        absolute_sigma=sigma is not None,
    )
    assert fit.coefficients + fit.parameters == pytest.approx(best, rel=1e-3)
    assert fit.inverse * fit.variance == pytest.approx(covariance, rel=0.02, abs=1e-8)


def test_errors_widen_when_the_stated_noise_is_too_small():
    understated = fit_separable(damped, data(), [3, 0.1], sigma=0.001)
    assert understated.errors == pytest.approx(fit_separable(damped, data(), [3, 0.1]).errors)


def test_a_bound_holds_one_parameter_while_the_other_moves():
    bounded = fit_separable(damped, data(), [2.9, 0.05], upper=[9, 0.1])
    fixed = fit_separable(lambda omega: damped(omega, 0.1), data(), [2.9])
    assert bounded.parameters == pytest.approx([fixed.parameters[0], 0.1], rel=1e-3)


def test_a_parameter_that_the_data_cannot_fix_gets_a_huge_error():
    fit = fit_separable(lambda unused: [T, T, 1], data(), [1.0])
    assert 1e6 < fit.errors[0] < np.inf


def test_evidence_is_in_sigmas():
    def for_a_slope(y):
        return evidence(fit_separable(lambda: [1], y), fit_separable(lambda: [1, T], y))

    rng = np.random.default_rng(0)
    by_chance = [for_a_slope(rng.normal(size=60)) for _ in range(400)]
    assert np.mean(np.array(by_chance) > 1.645) == pytest.approx(0.05, abs=0.025)
    assert for_a_slope(T + rng.normal(size=60)) > 8


def test_projection_finds_the_axis_and_applies_it_to_other_points():
    projection = project(3 - 1j + np.exp(0.7j) * T)
    assert np.abs(projection.y) == pytest.approx(np.abs(T - 5))
    assert projection.across == pytest.approx(0, abs=1e-9)
    assert projection.apply(3 - 1j) == pytest.approx(projection.y[0])
