"""Traces from real chips, with model-labelled answers, from the folder in QUBITUNE_TRACES."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fits.traces import measured
from qubitune.api.traces.files import read_trace
from qubitune.tasks.analysis import analyze

FOLDER = os.environ.get("QUBITUNE_TRACES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="QUBITUNE_TRACES is not set")


@pytest.fixture(scope="module")
def cases():
    return measured(Path(FOLDER))


def check(cases, results, least_accepted):
    pairs = list(zip(cases, results, strict=True))
    assert [c.condition for c, r in pairs if r.accepted and not c.is_right(r.value)] == []
    assert np.mean([result.accepted for case, result in pairs if case.good]) >= least_accepted


def test_good_files_are_accepted_and_none_wrongly(cases):
    results = [analyze(c.kind, *read_trace(Path(FOLDER) / c.condition, c.kind)) for c in cases]
    check(cases, results, 0.95)


def with_more_noise(rng, x, signal, noise):
    added = rng.normal(size=len(x)) + 1j * rng.normal(size=len(x))
    return x, signal + 0.5 * noise * (added if np.iscomplexobj(signal) else added.real)


def with_a_glitch(rng, x, signal, noise):
    signal = signal.copy()
    signal[rng.integers(len(x))] += 3 * np.abs(signal - signal.mean()).max()
    return x, signal


def without_the_ends(rng, x, signal, noise):
    return x[1:-1], signal[1:-1]


@pytest.mark.parametrize("spoil", [with_more_noise, with_a_glitch, without_the_ends])
def test_no_verdict_rests_on_a_knife_edge(cases, spoil):
    rng = np.random.default_rng(0)
    # Noise changes a readout's true fidelity, and nine lengths have no point to spare.
    sweeps = [case for case in cases if case.kind not in ("readout", "rb")]
    results = [
        analyze(c.kind, *spoil(rng, c.x, c.signal, analyze(c.kind, c.x, c.signal).noise))
        for c in sweeps
    ]
    check(sweeps, results, 0.9)
