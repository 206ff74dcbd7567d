"""One row of points as a Qubex pulse schedule.

Qubex's waveforms follow our conventions: it conjugates them itself where a sideband needs that.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from qubex.pulse import Arbitrary, Blank, PulseSchedule

from qubitune.hardware.points import Pause, Point
from qubitune.hardware.program import Shape, waveform


def schedule_of(points: Mapping[str, Point], period_ns: float) -> Any:
    """By label. All end together, since Qubex reads every qubit out after the longest."""
    longest_ns = max(period_ns, *(point.drive_ns for point in points.values()))
    with PulseSchedule(list(points)) as schedule:
        for label, point in points.items():
            for event in (Pause(longest_ns - point.drive_ns), *point.events):
                if not (count := round(event.duration_ns / period_ns)):
                    continue
                if isinstance(event, Pause):
                    schedule.add(label, Blank(count * period_ns))
                else:
                    shape = _shape(event.shape, count, event.beta, period_ns)
                    schedule.add(label, shape.scaled(event.amplitude).shifted(event.phase_rad))
    return schedule


@lru_cache(maxsize=256)
def _shape(shape: Shape, count: int, beta: float, period_ns: float) -> Any:
    return Arbitrary(waveform(shape, count * period_ns, beta, count))
