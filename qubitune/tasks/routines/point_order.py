"""The order of points that do not rest.

Each reading leaks a little, and that fades only with time. So a point after several short ones
has less contrast than one after a long one, which must not depend on its own length.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_TRIES = 400
# How long leakage may last, over the longest point.
_MEMORIES = np.array([0.06, 0.2, 0.6])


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
    kept = np.exp(-lengths[..., None] / _MEMORIES)
    leaked, level = np.zeros(kept.shape), np.zeros(kept.shape[1:])
    for point in [*range(count)] * 2:
        leaked[point] = level = level + 1
        level = level * kept[point]
    leaked -= leaked.mean(axis=0)
    trends = np.einsum("ptm,kpt->tmk", leaked, [lengths, np.sqrt(lengths)])
    return np.asarray(tries[np.argmin(np.sum(trends**2, axis=(1, 2)))])
