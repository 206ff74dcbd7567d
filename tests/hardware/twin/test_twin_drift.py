from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import DRIFT_S
from qubitune.hardware.program import Wait
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.drift.in_spec import EXCESS_ERROR_LIMIT, ExcessError
from qubitune.hardware.twin.drift.paths import HOUR_S
from qubitune.hardware.twin.truth import true_values, wrong_commits
from tests.hardware.twins import make_twin, program_of, transmon_of, true_pulse

TWIN = make_twin(name="twin-64")
QUBITS = list(TWIN.fabrication.chip.qubits)
DAYS, PER_HOUR = 12, 6
TIMES_S = np.arange(DAYS * 24 * PER_HOUR + 1) * HOUR_S / PER_HOUR


@pytest.fixture(scope="module")
def paths():
    """By quantity, qubit and time."""
    return np.stack([TWIN.drift.of(qubit, TIMES_S) for qubit in QUBITS], axis=1)


def test_nothing_has_drifted_at_first(paths):
    assert (paths[:, :, 0].T == [0, 1, 1]).all()


def test_the_frequency_walks_and_jumps_within_its_ranges(paths):
    rates_khz, sizes_khz = [], []
    for qubit, path_ghz in zip(QUBITS, paths[0], strict=True):
        jumps = TWIN.drift.jumps(qubit, TIMES_S[-1])
        walk_khz = 1e6 * (path_ghz - sum(j.size_ghz * (j.at_s <= TIMES_S) for j in jumps))
        steps = [np.diff(walk_khz[::lag]).std() * (PER_HOUR / lag) ** 0.5 for lag in (1, 6, 72)]
        rates_khz.append(steps)
        sizes_khz += [jump.size_ghz * 1e6 for jump in jumps]
    short, hourly, long = np.transpose(rates_khz)
    assert 4.7 < short.min() < 6.5
    assert 18.5 < short.max() < 21
    assert [np.mean(hourly / short), np.mean(long / short)] == pytest.approx([1, 1], abs=0.07)
    assert len(sizes_khz) == pytest.approx(len(QUBITS) * DAYS / 2, rel=0.15)
    assert np.quantile(np.abs(sizes_khz), [0, 0.5, 1]) == pytest.approx([50, 275, 500], rel=0.12)
    assert abs(np.mean(np.sign(sizes_khz))) < 0.15


def test_the_gain_swings_daily_with_its_box_and_walks_alone(paths):
    steps = np.diff(np.log(paths[1]))
    daily = np.exp(2j * np.pi * TIMES_S[1:] / (24 * HOUR_S))
    amplitudes = np.abs(steps @ daily) * 2 / steps.shape[1] * 24 * PER_HOUR / (2 * np.pi)
    assert 0.002 < amplitudes.min() < 0.0045
    assert 0.0085 < amplitudes.max() < 0.011
    within_a_box = (steps[0::4] - steps[1::4]).std() * (PER_HOUR / 2) ** 0.5
    assert within_a_box == pytest.approx(0.0005, rel=0.03)


def test_t1_wobbles_over_an_hour_and_sometimes_drops(paths):
    logs = np.log(paths[2][:, 3 * PER_HOUR :])
    steps = np.diff(logs)
    assert (steps < -0.6).sum() == pytest.approx(len(QUBITS) * DAYS / 3, rel=0.2)
    assert np.exp(np.median(steps[steps < -0.6])) == pytest.approx(0.3, abs=0.03)
    is_usual = logs > -0.7
    assert 1 - is_usual.mean() == pytest.approx(3.25 / 72, rel=0.25)
    assert logs[is_usual].std() == pytest.approx(0.2, rel=0.04)
    both = is_usual[:, PER_HOUR:] & is_usual[:, :-PER_HOUR]
    correlation = np.corrcoef(logs[:, PER_HOUR:][both], logs[:, :-PER_HOUR][both])[0, 1]
    assert correlation == pytest.approx(np.exp(-1), abs=0.04)


def test_drift_is_the_same_whatever_was_asked_before(paths):
    fresh = make_twin(name="twin-64")
    for index in (1500, 3, 700, 36):
        found = np.ravel(fresh.drift.of("5", TIMES_S[[index]]))
        assert (found == paths[:, 5, index]).all()
    other = make_twin(name="twin-64", seed=1).drift.of("5", TIMES_S[[700]])
    assert (np.ravel(other) != paths[:, 5, 700]).all()


def test_jobs_and_pairs_see_the_drifted_qubit(paths):
    history, (shift_ghz, gain, t1_factor) = {DRIFT_S: TIMES_S[400]}, paths[:, 0, 400]
    before, after = transmon_of(TWIN), TWIN.transmon("0", history, 0)
    assert after == replace(
        before,
        frequency_ghz=before.frequency_ghz + shift_ghz,
        rabi_ghz_per_amplitude=before.rabi_ghz_per_amplitude * gain,
        t1_ns=before.t1_ns * t1_factor,
    )
    assert TWIN.pair("0-1", history).transmons[0] == after.without("1")
    program = program_of(TWIN, [true_pulse(TWIN, "pi"), Wait(before.t1_ns)])
    data = [TWIN.simulate("0", program, dict(each), ())[0] for each in ({}, history)]
    assert not np.allclose(*data, rtol=1e-3)


def test_a_value_is_judged_at_the_drift_time_of_its_own_last_job():
    then_s, history = 20 * HOUR_S, {DRIFT_S: 200 * HOUR_S}
    then = TWIN.transmon("0", {DRIFT_S: then_s}, 0)
    committed = {"qubit_frequency": then.frequency_ghz, "t1": transmon_of(TWIN).t1_ns * 1e-3}
    times_s = {"qubit_frequency": then_s, "t1": 0.0}
    truth = true_values(TWIN, "0", committed, history, {}, measured_at_drift_s=times_s)
    assert truth.items() >= committed.items()
    assert "qubit_frequency" in wrong_commits(TWIN, "0", committed, history, {})[0]


@pytest.mark.parametrize("name", ["drag_hpi", "drag_pi"])
@pytest.mark.parametrize("fault", ["0:short_t1=15us", "0:weak_drive=0.4"])
def test_the_paraboloid_agrees_with_the_exact_excess_error(name, fault):
    first, gate = replace(transmon_of(make_twin(fault)), neighbours=()), gates.GATES[name]
    model, rng, near_the_limit = ExcessError(first, gate), np.random.default_rng(0), 0
    for _ in range(40):
        gain, t1_factor, off_ghz = rng.uniform([0.96, 0.2, -1e-4], [1.04, 1.5, 1e-4])
        rabi_ghz = first.rabi_ghz_per_amplitude * gain
        now = replace(first, rabi_ghz_per_amplitude=rabi_ghz, t1_ns=first.t1_ns * t1_factor)
        best = gates.best_drag(now, gate)
        setting = best * rng.uniform([0.975, 0.8], [1.025, 1.2])
        least = gates.gate_error(now, gate, *best)
        (exact,) = gates.gate_error(now, gate, *setting, off_ghz=off_ghz) - least
        (found,) = model.of(*setting, np.array([off_ghz]), np.array([gain]))
        assert found == pytest.approx(exact, rel=0.03, abs=4e-6)
        near_the_limit += 0.5 < exact / EXCESS_ERROR_LIMIT < 2
    assert near_the_limit > 5
