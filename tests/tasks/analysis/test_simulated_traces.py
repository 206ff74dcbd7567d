"""The analysis on thousands of seeded traces that share no code with it."""

from functools import cache

import numpy as np
import pytest

from benchmarks.fits.traces import SOURCES, draw, simulated
from qubitune.tasks.analysis import KINDS, FitStatus, analyze, analyze_many


@cache
def judged(kind):
    cases = simulated(kind, 500, seed=2027)
    results = analyze_many(kind, [(case.x, case.signal) for case in cases])
    return list(zip(cases, results, strict=True))


def test_every_kind_is_simulated():
    assert SOURCES.keys() == KINDS.keys()


@pytest.mark.parametrize("kind", KINDS)
def test_good_traces_are_accepted(kind):
    assert np.mean([result.accepted for case, result in judged(kind) if case.good]) >= 0.97


def test_hardly_any_trace_is_accepted_wrongly():
    pairs = [pair for kind in KINDS for pair in judged(kind)]
    wrong = [(c.kind, c.condition) for c, r in pairs if r.accepted and not c.is_right(r.value)]
    assert len(wrong) <= 0.002 * len(pairs), wrong


def test_intervals_hold_the_truth_as_often_as_they_claim():
    coverage = [
        np.mean(
            [
                abs(result.value - case.truth) <= 1.96 * result.error
                for case, result in judged(kind)
                if case.good and result.accepted
            ]
        )
        for kind in KINDS
    ]
    assert 0.92 <= np.mean(coverage) <= 0.98
    # A kind's own share of 300 traces scatters by 1.4 points.
    assert min(coverage) > 0.88
    assert max(coverage) < 0.995


@pytest.mark.parametrize(
    ("kind", "condition", "status"),
    [
        ("ramsey", "dead", FitStatus.NO_SIGNAL),
        ("ramsey", "dead, ramp", FitStatus.NO_SIGNAL),
        ("ramsey", "short window", FitStatus.WINDOW_TOO_SHORT),
        ("ramsey", "rapid decay", FitStatus.RAPID_DECAY),
        ("ramsey", "beating", FitStatus.BEATING),
        ("rabi_time", "at the sampling limit", FitStatus.UNDERSAMPLED),
        ("t1", "dead, wander", FitStatus.NO_SIGNAL),
        ("t1", "short window", FitStatus.WINDOW_TOO_SHORT),
        ("t1", "rapid decay", FitStatus.RAPID_DECAY),
        ("t1", "two rates", FitStatus.NOT_EXPONENTIAL),
        ("t2_echo", "swings", FitStatus.NOT_EXPONENTIAL),
        ("rb", "short window", FitStatus.WINDOW_TOO_SHORT),
        ("rabi_amplitude", "short window", FitStatus.WINDOW_TOO_SHORT),
        ("drag", "outside", FitStatus.OUT_OF_RANGE),
        ("qubit_spectroscopy", "two lines", FitStatus.SEVERAL_PEAKS),
        ("qubit_spectroscopy", "doublet", FitStatus.SEVERAL_PEAKS),
        ("qubit_spectroscopy", "beyond the edge", FitStatus.LINE_AT_EDGE),
        ("resonator_spectroscopy", "ripple alone", FitStatus.NO_SIGNAL),
        ("readout", "overlap", FitStatus.POOR_SEPARATION),
    ],
)
def test_a_fault_is_usually_given_its_own_name(kind, condition, status):
    statuses = [result.status for case, result in judged(kind) if case.condition == condition]
    assert statuses.count(status) > 0.6 * len(statuses)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_gives_the_answers_of_single_calls(kind):
    for case, together in judged(kind)[:30]:
        alone = analyze(kind, case.x, case.signal)
        assert (alone.status, alone.value) == (together.status, pytest.approx(together.value))


@pytest.mark.parametrize("kind", KINDS)
def test_order_gain_and_rotation_change_nothing(kind):
    rng = np.random.default_rng(3)
    for _ in range(5):
        case = draw(kind, "clean", rng)
        order = rng.permutation(len(case.x))
        gain = 1e5 * (np.exp(2.2j) if np.iscomplexobj(case.signal) else 1)
        plain = analyze(kind, case.x, case.signal)
        moved = analyze(kind, case.x[order], gain * case.signal[order])
        assert moved.value == pytest.approx(plain.value, abs=0.2 * plain.error)
