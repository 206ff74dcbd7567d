"""The fits that commit lifetimes and gate errors, on traces from real chips.

A task measures the level that its signal decays to. The files lack it, so it comes from `analyze`.
"""

import math
import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fits.traces import measured
from qubitune.hardware.program import Program
from qubitune.tasks.analysis import Projection, analyze
from qubitune.tasks.qubit.check_t1 import task as t1
from qubitune.tasks.qubit.check_t2_echo import task as echo
from qubitune.tasks.routines import benchmarking
from qubitune.tasks.routines.contrast import Contrast
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, ShotNoise, misfit

FOLDER = os.environ.get("QUBITUNE_TRACES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="QUBITUNE_TRACES is not set")


def rested_t1(x, y, sigma):
    noise = np.random.default_rng(0).normal(0, sigma[0], (2, len(x) + 12))
    waits_ns, pulsed = np.append(x, np.zeros(12)), np.append(np.ones(len(x)), np.zeros(12))
    signal = Projection(np.append(y, noise[0, :12]), noise[1], 0j, 1)
    fit, _, bend, _ = t1._fit(signal, waits_ns, pulsed, Program((), 10**6, rest_ns=1e9))
    return math.exp(fit.parameters[0]) / 1e3, bend


def restless_t1(x, y, sigma):
    plain, _ = lifetime.fit_decay(x, y, sigma, powers=(0.2, 3.0))
    return math.exp(plain.parameters[0]) / 1e3, misfit(plain)


def t2_echo(x, y, sigma):
    fit = echo._fit(x, y, sigma)
    return math.exp(fit.parameters[0]) / 1e3, misfit(fit)


def survival(x, y, sigma):
    data = Contrast(y, sigma, 100.0, 0.0, ShotNoise())
    seen, _ = benchmarking._read(x, np.zeros(len(x), dtype=bool), data)
    return 1 - 2 * seen.value.value, seen.misfit


def fitted(case, fit):
    found = analyze(case.kind, case.x, case.signal)
    y = found.y - found.quantities["offset"].value
    return fit(found.x, y / y[0], np.full(len(y), found.noise / abs(y[0])))


@pytest.mark.parametrize(
    ("kind", "fit"),
    [("t1", rested_t1), ("t1", restless_t1), ("t2_echo", t2_echo), ("rb", survival)],
)
def test_a_good_trace_gives_its_value_and_is_not_taken_for_a_misfit(kind, fit):
    cases = [case for case in measured(Path(FOLDER)) if case.kind == kind and case.good]
    assert len(cases) >= 3
    for case in cases:
        value, misfit_sigmas = fitted(case, fit)
        assert case.is_right(value), (case.condition, value)
        assert misfit_sigmas < MISFIT_SIGMAS, case.condition


def test_an_echo_that_overshoots_is_a_misfit():
    (case,) = (c for c in measured(Path(FOLDER)) if c.condition == "t2_echo__tergite_echo_q18.csv")
    assert fitted(case, t2_echo)[1] > MISFIT_SIGMAS
