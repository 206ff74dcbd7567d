"""What an analysis offers to those who draw it."""

import pickle

import numpy as np
import pytest

from benchmarks.fits.traces import simulated
from qubitune.api.traces.plot import figure_of_analysis
from qubitune.tasks.analysis import KINDS, analyze


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"readout"}))
def test_the_model_passes_through_the_curve_whether_accepted_or_not(kind):
    for case in simulated(kind, 30, seed=5):
        found = pickle.loads(pickle.dumps(analyze(kind, case.x, case.signal)))
        assert found.sigma.shape == found.y.shape
        assert (found.model is None) == (found.curve is None)
        if found.model:
            assert found.model(found.x[3:]) == pytest.approx(found.curve[3:], abs=found.noise / 100)


def test_the_model_is_smooth_between_coarse_points():
    delays_ns, fine_ns = np.linspace(0, 4000, 41), np.linspace(0, 4000, 999)
    noise = np.random.default_rng(0).normal(0, 0.01, 41)
    found = analyze("ramsey", delays_ns, np.cos(0.025 * delays_ns) + noise)
    assert found.model(fine_ns) == pytest.approx(np.cos(0.025 * fine_ns), abs=0.02)
    assert found.sigma == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("shots", [10, 5000])
def test_single_shots_are_drawn_as_clouds_with_their_threshold(shots):
    prepared = np.repeat([0, 1], shots)
    iq = 5j * prepared + np.random.default_rng(0).normal(size=(2 * shots, 2)) @ [1, 1j]
    clouds = figure_of_analysis(analyze("readout", prepared, iq)).panels[0]
    ground, excited, *threshold = clouds.layers
    assert (clouds.square, len(threshold)) == (True, shots > 10)
    assert all(np.mean(ground.y) < y < np.mean(excited.y) for line in threshold for y in line.y)
