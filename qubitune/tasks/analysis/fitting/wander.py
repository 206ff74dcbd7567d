"""Whether a feature is more than a wandering background would make by itself."""

import math

import numpy as np

from qubitune.tasks.analysis.fitting.stacking import Array

# The variance of a step of the walk over that of the white noise, times the points squared.
_WANDERS = np.geomspace(1.0, 1e8, 17)[:, None]


def sigmas_over_wander(y: Array, feature: Array) -> float:
    """How much likelier `y` is without `feature` in it, if the rest is white noise on a random
    walk whose size is free each time. Such noise is independent between cosine modes."""
    points = len(y)
    rows = np.array([y, y - feature])
    # A steady slope is allowed for, and would otherwise count as a large walk.
    rise = (rows[:, -3:] - rows[:, :3]).sum(axis=1, keepdims=True)
    rows -= rise * (np.arange(points) / (3 * points))
    mirrored = np.concatenate((rows, rows[:, ::-1]), axis=1)
    powers = np.abs(np.fft.rfft(mirrored)[:, 1:points]) ** 2
    sines = np.sin(np.arange(1, points) * (math.pi / 2 / points))
    spectra = 1 + _WANDERS / (2 * points * sines) ** 2
    costs = (points - 1) * np.log(powers @ (1 / spectra).T + 1e-300) + np.log(spectra).sum(axis=1)
    alone, with_feature = costs.min(axis=1).tolist()
    return math.sqrt(max(alone - with_feature, 0.0))
