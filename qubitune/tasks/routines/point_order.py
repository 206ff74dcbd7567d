"""The order of points that do not rest.

Each reading leaks a little, and that fades only with time. So a point after several short ones
has less contrast than one after a long one, which must not depend on its own length.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_TRIES = 1000
# Over the longest point. Leakage lives about half as long as the qubit.
_LIFETIMES = np.array([0.12, 0.3, 0.6, 1.0])


def random_order(points: int, seed: int) -> NDArray[np.int64]:
    """Fair on average, over rounds with different seeds."""
    return np.random.default_rng(seed).permutation(points)


def balanced_order(lengths_ns: NDArray[np.float64], seed: int) -> NDArray[np.int64]:
    """Fair in each round, with one timing for every seed: only equally long points change places.

    `lengths_ns` run from one reading to the next.
    """
    order = random_order(len(lengths_ns), seed)
    rising = order[np.argsort(lengths_ns[order], kind="stable")]
    return rising[_fairest(tuple(lengths_ns[rising].round(-2)))]


@lru_cache(maxsize=256)
def _fairest(rising_ns: tuple[float, ...]) -> NDArray[np.int64]:
    count = len(rising_ns)
    tries = np.random.default_rng(0).permuted(np.tile(np.arange(count), (_TRIES, 1)), axis=1)
    lengths = np.array(rising_ns)[tries.T] / rising_ns[-1]
    lifetimes = lengths[..., None] / _LIFETIMES
    kept = np.exp(-2 * lifetimes)
    leaked, level = np.zeros(kept.shape), np.zeros(kept.shape[1:])
    for point in [*range(count)] * 2:
        leaked[point] = level = level + 1
        level = level * kept[point]
    # The slope that leakage gives a fit of each lifetime, which weighs a point by its signal.
    weights = kept / (2 - kept)
    lifetimes -= np.average(lifetimes, 0, weights)
    slopes = np.sum(weights * lifetimes * leaked, 0) / np.sum(weights * lifetimes**2 + 1e-12, 0)
    # A copy, or the cache would keep all of the tries.
    return np.array(tries[np.argmin(np.sum(slopes**2, axis=1))])
