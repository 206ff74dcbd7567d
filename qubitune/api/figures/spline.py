"""A smooth curve through points. SciPy's takes a quarter of a report's second to import."""

from collections.abc import Callable

import numpy as np

from qubitune.tasks.traces.stored import Array


def spline_through(x: Array, y: Array) -> Callable[[Array], Array]:
    """The modified Akima spline, which hardly overshoots. `x` rises, and has three or more."""
    widths = x[1:] - x[:-1]
    chords = (y[1:] - y[:-1]) / widths
    before, after = chords[0] - chords[1], chords[-1] - chords[-2]
    padded = np.concatenate(
        [
            [chords[0] + 2 * before, chords[0] + before],
            chords,
            [chords[-1] + after, chords[-1] + 2 * after],
        ]
    )
    # At each point, a side counts for more the more the other side bends.
    bends = np.abs(padded[1:] - padded[:-1]) + np.abs(padded[1:] + padded[:-1]) / 2
    left, right = bends[2:], bends[:-2]
    total = left + right
    slopes = (left * padded[1:-2] + right * padded[2:-1]) / np.where(total > 0, total, 1.0)
    cubic = (slopes[:-1] + slopes[1:] - 2 * chords) / widths**2
    quadratic = (chords - slopes[:-1]) / widths - cubic * widths

    def heights(places: Array) -> Array:
        piece = x[1:-1].searchsorted(places, "right")
        past = places - x[piece]
        rises: Array = past * (slopes[piece] + past * (quadratic[piece] + past * cubic[piece]))
        return y[piece] + rises

    return heights
