"""What an analysis says beside its value, and that no data breaks it."""

import math
import subprocess
import sys

import numpy as np
import pytest

from qubitune.model.errors import BadInputError
from qubitune.tasks.analysis import KINDS, MAX_POINTS, FitStatus, analyze

U = np.linspace(0, 1, 101)


def noisy(signal, size=0.01):
    return signal + size * np.random.default_rng(4).normal(size=len(signal))


def line(x, centre, width):
    return 1 / (1 + (2 * (x - centre) / width) ** 2)


def test_a_short_ramsey_window_gives_a_frequency_and_no_decay_time():
    found = analyze("ramsey", 2000 * U, noisy(np.cos(30 * U) * np.exp(-0.2 * U)))
    assert found.accepted
    assert not found.quantities["decay_time"].accepted
    assert found.suggested_range[1] > 10_000


@pytest.mark.parametrize("exponent", [1, 1.5, 2])
@pytest.mark.parametrize("start", [0, 0.1])
def test_a_decay_time_is_where_the_envelope_falls_to_1_over_e(exponent, start):
    u = U + start
    envelope = np.exp(-((u / 0.35) ** exponent))
    fringe = analyze("ramsey", 1e4 * u, noisy(envelope * np.cos(50 * u + 1), 0.004)).quantities
    assert fringe["decay_time"].accepted
    assert fringe["decay_time"].value == pytest.approx(3.5, rel=0.06 if start else 0.05)
    assert fringe["amplitude"].value == pytest.approx(1, rel=0.1 if start else 0.05)
    assert fringe["phase"].value == pytest.approx(1, abs=0.03)
    echo = analyze("t2_echo", 1e4 * u, noisy(envelope, 0.003)).quantities
    assert echo["decay_time"].value == pytest.approx(3.5, rel=0.04)
    assert echo["exponent"].value == pytest.approx(exponent, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "x", "model", "truth"),
    [
        ("t1", 5e3 * U, lambda x: np.exp(-x / 4e4), 40),
        ("t1", 1e7 * U, lambda x: np.exp(-x / 4e4), 40),
        ("ramsey", 500 * U, lambda x: np.cos(2e-3 * np.pi * x), 1),
        ("rabi_amplitude", 0.2 * U, lambda x: np.cos(np.pi * x / 0.4), 0.4),
        ("drag", U, lambda x: 1.8 - x, 1.8),
        ("qubit_spectroscopy", 5 + 0.02 * U, lambda x: line(x, 5.0199, 0.002), 5.0199),
        ("qubit_spectroscopy", 5 + U, lambda x: line(x, 5.4, 0.001), 5.4),
    ],
)
def test_following_the_suggested_range_leads_to_the_value(kind, x, model, truth):
    found = analyze(kind, x, noisy(model(x)))
    assert not found.accepted
    for _ in range(3):
        if not found.accepted:
            x = np.linspace(*found.suggested_range, len(x))
            found = analyze(kind, x, noisy(model(x)))
    assert found.value == pytest.approx(truth, abs=4 * found.error)


def test_a_glitch_is_named_and_left_out():
    signal = noisy(np.exp(-4 * U))
    signal[30] += 5
    found = analyze("t1", 1e5 * U, signal)
    assert found.glitches.tolist() == [pytest.approx(30_000)]
    assert found.value == pytest.approx(25, rel=0.03)
    assert found.noise == pytest.approx(0.01, rel=0.2)
    assert found.y == pytest.approx(signal)
    assert found.curve == pytest.approx(np.exp(-4 * U), abs=0.015)


def test_a_taller_two_photon_line_is_listed_after_the_qubit():
    x = np.linspace(7.7, 8.1, 401)
    signal = noisy(0.8 * line(x, 8.03, 0.012) + line(x, 7.85, 0.004))
    found = analyze("qubit_spectroscopy", x, signal)
    assert found.value == pytest.approx(8.03, abs=2e-4)
    assert [item.centre for item in found.lines] == pytest.approx([8.03, 7.85], abs=2e-4)
    assert [item.width for item in found.lines] == pytest.approx([0.012, 0.004], rel=0.05)
    assert [item.height for item in found.lines] == pytest.approx([0.8, 1], rel=0.05)


def test_every_resonator_of_a_readout_line_is_listed():
    x, centres = np.linspace(10, 10.4, 801), [10.07, 10.16, 10.23, 10.32]
    s21 = np.prod([1 - 0.8 / (1 + 2j * (x - centre) / 0.004) for centre in centres], axis=0)
    found = analyze("resonator_spectroscopy", x, noisy(s21 * np.exp(-300j * x)))
    assert found.status is FitStatus.SEVERAL_PEAKS
    assert sorted(item.centre for item in found.lines) == pytest.approx(centres, abs=2e-4)
    assert [item.height for item in found.lines] == pytest.approx([-0.8] * 4, abs=0.1)


def test_a_lossless_reflection_is_found_in_the_phase():
    x = 7 + 0.02 * U
    s11 = (1 - 2 / (1 + 2j * (x - 7.012) / 0.0015)) * np.exp(-500j * x)
    assert analyze("resonator_spectroscopy", x, noisy(s11)).value == pytest.approx(7.012, abs=1e-4)


def test_the_readout_threshold_assigns_the_shots():
    rng = np.random.default_rng(0)
    prepared = rng.integers(0, 3, 3000)
    shots = 7 - 2j + 4j * prepared + rng.normal(size=3000) + 1j * rng.normal(size=3000)
    found = analyze("readout", prepared, shots)
    turned = (shots * np.exp(-1j * found.quantities["angle"].value)).real
    read = turned > found.quantities["threshold"].value
    fidelity = (np.mean(~read[prepared == 0]) + np.mean(read[prepared == 1])) / 2
    assert found.value == pytest.approx(fidelity)
    assert found.value == pytest.approx(0.977, abs=0.01)


@pytest.mark.parametrize(("gap", "status"), [(1.35, "SUCCESS"), (0.8, "POOR_SEPARATION")])
def test_a_modest_fidelity_is_accepted_and_a_poor_one_is_named(gap, status):
    prepared = np.repeat([0, 1], 4000)
    noise = np.random.default_rng(0).normal(size=(8000, 2)) @ [1, 1j]
    found = analyze("readout", prepared, gap * prepared + noise)
    fidelity = found.quantities["fidelity"]
    assert fidelity.value == pytest.approx(0.5 + math.erf(gap / 8**0.5) / 2, abs=0.015)
    assert found.status == status
    assert found.accepted or str(fidelity) in found.reason


def test_stated_noise_weighs_the_points():
    sigma = np.where(np.arange(101) % 2, 0.005, 0.5)
    signal = np.exp(-4 * U) + sigma * np.random.default_rng(0).normal(size=101)
    assert analyze("t1", 1e5 * U, signal, sigma=sigma).value == pytest.approx(25, rel=0.02)


def hostile_traces(count):
    rng = np.random.default_rng(5)
    for _ in range(count):
        points = int(rng.choice([0, 1, 5, 6, 8, 9, 12, 13, 20, 64]))
        u = np.linspace(0, 1, points)
        xs = [u, u * 1e-300, u * 1e308, u - 0.5, u + 1e12, np.round(u), u**9, np.round(13 * u), -u]
        signals = [
            rng.normal(size=points),
            rng.standard_cauchy(points) + 1j * rng.standard_cauchy(points),
            np.exp(rng.normal(0, 150, points).clip(max=700)),
            rng.integers(0, 2, points),
            1.0 * (np.arange(points) == rng.integers(points + 1)),
            u,
            u > 0.5,
            np.exp(-5 * u) * 1e-310,
            np.cos(9 * u) * 1e308,
            np.where(rng.random(points) < 0.3, np.nan, np.cos(20 * u)),
        ]
        sigma = [None, None, 0, 1e300, 1e-300, np.nan, rng.standard_cauchy(points)]
        yield (options[rng.integers(len(options))] for options in (xs, signals, sigma))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_no_data_raises_or_gives_nan(kind):
    for x, signal, sigma in hostile_traces(250):
        found = analyze(kind, x, signal, sigma=sigma)
        numbers = [found.r2, found.noise, *(found.suggested_range or ())]
        numbers += [number for quantity in found.quantities.values() for number in quantity[:2]]
        numbers += [number for item in found.lines for number in item]
        assert all(map(math.isfinite, numbers))
        assert np.isfinite(found.y).all()
        assert found.curve is None or np.isfinite(found.curve).all()
        assert (found.value is not None) == found.accepted
        assert not {"nan", "inf"} & set(found.reason.replace("%", " ").split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ramsy", U, U), "did you mean 'ramsey'"),
        (("t1", U, U[1:]), "one length"),
        (("t1", ["a"], [1]), "must be numbers"),
        (("t1", np.zeros(MAX_POINTS + 1), np.zeros(MAX_POINTS + 1)), "limit of 200,000"),
    ],
)
def test_a_wrong_call_is_refused(arguments, message):
    with pytest.raises(BadInputError, match=message):
        analyze(*arguments)


def test_importing_needs_only_numpy():
    code = "import sys, qubitune.tasks.analysis; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"scipy", "matplotlib", "ray"} & set(loaded)
