"""The thermal population's error, against counts of a qubit whose state outlasts the rest."""

import math

import numpy as np

from qubitune.tasks.routines.thermal.thermometer import counting_error
from qubitune.tasks.task import Estimate


def test_low_counts_of_correlated_shots_lie_within_their_stated_error():
    warm, shots, rest_lifetimes, rng = 0.05, 2000, 1.0, np.random.default_rng(0)
    state, counts = rng.random(4000) < warm, np.zeros(4000)
    for _ in range(shots):
        stays = rng.random(len(state)) < math.exp(-rest_lifetimes)
        state = np.where(stays, state, rng.random(len(state)) < warm)
        counts += state
    low = float(np.quantile(counts / shots, 0.0228))  # Two sigmas under the truth.
    plain = Estimate(low, math.sqrt(low * (1 - low) / shots))
    assert (warm - low) / plain.error > 3
    assert 1.7 < (warm - low) / counting_error(plain, shots, rest_lifetimes, 0.015) < 2.2
