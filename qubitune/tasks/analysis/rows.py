"""What files hold beside one plain sweep: repeats of it, and reference points after it."""

import numpy as np

from qubitune.tasks.analysis.fitting.standard_form import RawTrace

_MOST_REFERENCES = 6
# References of 0 and 1 lie a whole contrast apart, so no sweep spans much more than their gap.
_LEAST_GAP = 0.6


def averaged(trace: RawTrace) -> RawTrace:
    """One point for each swept value."""
    firsts = np.flatnonzero(np.diff(trace.x, prepend=-np.inf))
    squares = trace.weights**2
    totals = np.maximum(np.add.reduceat(squares, firsts), 1e-300)
    means = np.add.reduceat(trace.signal * squares, firsts) / totals
    most = float(totals.max())
    return RawTrace(trace.x[firsts], means, np.sqrt(totals / most), trace.sigma / most**0.5)


def without_references(trace: RawTrace, fewest_points: int) -> RawTrace:
    """Many programs end a sweep with the states 0, 1 and perhaps 2, up to three times each."""
    count = _references(trace) if len(trace.x) > _MOST_REFERENCES + 2 else 0
    if not count or len(trace.x) - count < fewest_points:
        return trace
    for index in range(len(trace.x) - count, len(trace.x)):
        trace = trace.without(index)
    return trace._replace(references=count)


def _references(trace: RawTrace) -> int:
    tail = trace.signal[:-17:-1]
    steps = np.abs(tail[1:] - tail[:-1]).tolist()  # From the end backwards.
    for repeats in range(1, 3 + (len(tail) > 13)):
        at, count = repeats - 1, 2 * repeats
        leap = steps[at]
        if max(steps[:at] + steps[repeats : count - 1], default=0.0) > leap / 4:
            continue
        if steps[count + at] > 2 * max(steps[count + repeats :]):
            count += repeats
        leap = max(steps[: count - 1])
        if leap < 2 * max(steps[count:]):
            continue
        # On a logarithmic sweep, the last step may be most of the decay.
        later, here, earlier = trace.x[::-1][at : at + 3].tolist()
        widening = max((later - here) / (here - earlier), 1.0) if here > earlier else 1.0
        body = trace.signal[:-count]
        if leap > _LEAST_GAP * widening * np.abs(body - body[0]).max():
            return count
    return 0
