"""The course of one qubit through the flux pulses of each point, with the tails that they leave."""

import numpy as np

from qubitune.hardware.twin.flux.line import FINE_STEP_NS, SETTLED_NS, Array
from qubitune.hardware.twin.flux.squid import FluxEffect, Squid
from qubitune.hardware.twin.pairs.schedule import Indices, Pulses, places_in_runs

# After each change of level: fine steps through the edge, and then steps that grow by a tenth.
_SINCE_NS = np.append(np.arange(0, SETTLED_NS, FINE_STEP_NS), SETTLED_NS * 1.1 ** np.arange(250))


class FluxTrajectory:
    def __init__(self, squid: Squid, pulses: Pulses, end_ns: Array) -> None:
        point, from_ns, level = _changes(squid, pulses, len(end_ns))
        is_last = np.diff(point, append=-1) != 0
        for_ns = np.where(is_last, end_ns[point], np.roll(from_ns, -1)) - from_ns
        counts = np.searchsorted(_SINCE_NS, for_ns)
        change, since = np.repeat(np.arange(len(point)), counts), places_in_runs(counts)
        until_ns = np.minimum(_SINCE_NS[since + 1], for_ns[change])
        point, width_ns = point[change], until_ns - _SINCE_NS[since]

        step = places_in_runs(np.bincount(point, minlength=len(end_ns)))
        levels, widths_ns = np.zeros((2, step.max(initial=0) + 1, len(end_ns)))
        levels[step, point], widths_ns[step, point] = level[change], width_ns
        arrived = squid.response.follow(levels / squid.period, widths_ns)
        rates = np.array(squid.moved(*(each[step, point] for each in arrived)))
        # The points are laid end to end, so that one interpolation serves them all.
        self._origins_ns = np.cumsum(total_ns := widths_ns.sum(axis=0)) - total_ns
        self._times_ns = np.append(0, np.cumsum(width_ns))
        self._sums = np.pad(np.cumsum(rates * width_ns, axis=1), ((0, 0), (1, 0)))

    def between(self, points: Indices, from_ns: Array, until_ns: Array) -> FluxEffect:
        """Summed over that time, at those points."""
        early_ns, late_ns = self._origins_ns[points] + from_ns, self._origins_ns[points] + until_ns
        return FluxEffect._make(
            np.interp(late_ns, self._times_ns, sums) - np.interp(early_ns, self._times_ns, sums)
            for sums in self._sums
        )


def _changes(squid: Squid, pulses: Pulses, points: int) -> tuple[Indices, Array, Array]:
    """The point, the time and the new level of each, in order."""
    point = [np.arange(points), pulses.point]
    from_ns, level = [np.zeros(points), pulses.end_ns], [np.zeros(points + len(pulses.point))]
    for shape in dict.fromkeys(pulses.shape):
        own = pulses.part(pulses.shape == shape)
        edges_ns, heights = squid.response.samples(shape, own.duration_ns)
        pulse, sample = np.nonzero(np.diff(edges_ns) > 0)
        point.append(own.point[pulse])
        from_ns.append(own.start_ns[pulse] + edges_ns[pulse, sample])
        level.append(own.amplitude[pulse] * heights[pulse, sample])
    points_of, times_ns = np.concatenate(point), np.concatenate(from_ns).round(7)
    # The sort is stable, so one pulse's end comes before a start at the same time.
    order = np.lexsort((times_ns, points_of))
    return points_of[order], times_ns[order], np.concatenate(level)[order]
