"""Sweeps of frequency that stay within a line's reach, in steps that hardware loops can take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import Band
from qubitune.hardware.program import Measure, Play, Readings, Sweep


def within(window: Band, band: Band, margin_ghz: float) -> Band:
    """The part of a search window that leaves `margin_ghz` for a closer look at what it finds.

    If there is none, the window stays, so that the backend's refusal says why.
    """
    low, high = max(window[0], band[0] + margin_ghz), min(window[1], band[1] - margin_ghz)
    return (low, high) if low < high else window


def drive_scan(
    frequencies_ghz: NDArray[np.float64],
    amplitude: float,
    durations_ns: Sequence[float],
    measure: Measure,
) -> list[Sweep]:
    """Neighbouring frequencies take turns with the durations, so that no line is missed for
    being turned full circle. Each duration is a sweep of its own."""
    return [
        Sweep((Play(frequencies_ghz[turn :: len(durations_ns)], amplitude, length_ns),), measure)
        for turn, length_ns in enumerate(durations_ns)
    ]


def by_frequency(readings: Readings) -> NDArray[np.complex128]:
    """The readings of a `drive_scan`, in the order of its frequencies."""
    places = [turn + len(readings) * np.arange(len(iq)) for turn, iq in enumerate(readings)]
    return np.concatenate(readings)[np.argsort(np.concatenate(places))]
